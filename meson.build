project('pyisossa', 'c', 'fortran',
  meson_version: '>=1.4',
  default_options: ['buildtype=release', 'fortran_std=f2018', 'b_lto=true'])

py = import('python').find_installation(pure: false)
fc = meson.get_compiler('fortran')

# Plain -I flags: include_directories() refuses absolute paths inside the checkout (.venv).
numpy_include = run_command(py, '-c', 'import numpy; print(numpy.get_include())', check: true).stdout().strip()
f2py_include = run_command(py, '-c', 'import numpy.f2py as f; print(f.get_include())', check: true).stdout().strip()
f2py_headers = declare_dependency(compile_args: ['-I' + numpy_include, '-I' + f2py_include])
f2py_runtime = static_library('f2py_runtime', f2py_include / 'fortranobject.c',
  dependencies: [py.dependency(), f2py_headers], gnu_symbol_visibility: 'hidden')

sources = []
signatures = []
foreach folder : ['common', 'stiff', 'dsa', 'ssa']
  subdir('fortran' / folder)
endforeach

# -frecursive keeps local arrays off static storage, so threads can share the kernels.
# -ffp-contract=off makes a seed give the same events on every processor.
fortran_args = fc.get_supported_arguments(
  '-frecursive', '-fwrapv', '-fno-semantic-interposition', '-ffp-contract=off')
if get_option('checked')
  fortran_args += ['-fcheck=bounds,do,mem,pointer']
endif

variants = {'baseline': []}
if host_machine.cpu_family() == 'x86_64'
  foreach level : get_option('cpu_levels')
    if fc.has_argument('-march=x86-64-' + level)
      variants += {level: ['-march=x86-64-' + level]}
    endif
  endforeach
endif

foreach variant, flags : variants
  name = '_core_' + variant
  signature = configure_file(input: 'fortran/core.pyf.in', output: name + '.pyf', configuration: {'NAME': name})
  wrapper = custom_target(input: signature, output: name + 'module.c', depend_files: signatures,
    command: [py, '-m', 'numpy.f2py', '@INPUT@', '--build-dir', '@OUTDIR@', '--quiet',
              '--include-paths', meson.project_source_root() / 'fortran'])
  py.extension_module(name, sources, wrapper,
    fortran_args: fortran_args + flags, c_args: flags, link_language: 'fortran',
    dependencies: f2py_headers, link_with: f2py_runtime,
    install: true, subdir: 'pyisossa')
endforeach

list_caches = 'import pathlib; r = pathlib.Path("pyisossa"); print(*(p.parent.relative_to(r) / "__pycache__" for p in r.rglob("__init__.py")))'
caches = run_command(py, '-c', 'import os, sys; os.chdir(sys.argv[1]); ' + list_caches, meson.project_source_root(),
  check: true).stdout().split()
install_subdir('pyisossa', install_dir: py.get_install_dir(), exclude_directories: caches)
