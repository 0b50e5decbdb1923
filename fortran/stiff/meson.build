sources += files('vectors.f90', 'sparse.f90', 'bdf.f90', 'states.f90', 'labels.f90', 'job.f90', 'stage.f90',
  'output.f90', 'settling.f90', 'stepper.f90', 'boundary.f90')
signatures += files('signatures.pyf')
