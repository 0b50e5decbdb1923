signatures += files('signatures.pyf')
