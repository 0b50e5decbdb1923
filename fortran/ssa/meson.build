sources += files(
  'random.f90', 'clock.f90', 'flux_integrals.f90', 'fixed_clock.f90', 'propensities.f90',
  'exponential_clock.f90', 'molecules.f90', 'word_labels.f90', 'knockout.f90', 'tally.f90', 'sliced_labels.f90',
  'survey_boundary.f90', 'ssa_boundary.f90')
signatures += files('signatures.pyf')
