# Another project, with libmrc as a subproject. Its standards are old on purpose.
project('parent', 'c', 'cpp', default_options: ['c_std=c99', 'cpp_std=c++14'])

executable(
  'write_with_immediate',
  'write_with_immediate.c',
  # It must reach libmrc-verbs first, even in this order.
  dependencies: [dependency('libibverbs'), dependency('mrc')],
  install: true,
  install_rpath: get_option('prefix') / get_option('libdir'),
)
