sources += files('status.f90', 'packed.f90', 'program.f90', 'cpu_level.c')
signatures += files('signatures.pyf')
