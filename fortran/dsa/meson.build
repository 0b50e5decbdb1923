sources += files('bounds.f90', 'kinetic_ode.f90', 'runge_kutta.f90', 'isotopomers.f90', 'dsa_boundary.f90')
signatures += files('signatures.pyf')
