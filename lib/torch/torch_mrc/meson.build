# With the copies, the build's folder is the package too.
torch_module = python.extension_module(
  '_C',
  '../c10d/backend.cc',
  '../c10d/calls.cc',
  '../c10d/collectives.cc',
  '../c10d/module.cc',
  '../c10d/pending_results.cc',
  '../c10d/reduction.cc',
  '../c10d/session.cc',
  '../c10d/sparse.cc',
  '../c10d/staging.cc',
  '../c10d/work.cc',
  include_directories: lib_inc,
  cpp_args: pytorch_args,
  link_with: torch_group_lib,
  link_args: '-Wl,--exclude-libs,ALL',
  dependencies: [pytorch_libraries, python.dependency(include_type: 'system')],
  install: true,
  install_rpath: programs_rpath,
  subdir: 'torch_mrc',
)

in_package = {'install_dir': python.get_install_dir() / 'torch_mrc', 'install_tag': 'python-runtime'}
foreach name : ['__init__.py', '_C.pyi', 'py.typed']
  configure_file(input: name, output: name, copy: true, kwargs: in_package)
endforeach
configure_file(output: 'torch_version', command: ['echo', pytorch[0]], capture: true, kwargs: in_package)
torch_package_path = meson.current_build_dir() / '..'
alias_target('torch_mrc', torch_module)
