isal_dep = dependency('libisal')

fold_objects = []
if host_machine.cpu_family() == 'x86_64'
  kernels = {
    'short': ['crc32_short.cc', '-mavx'],
    'fold128': ['crc32_fold.cc', ['-DMRC_FOLD_BITS=128', '-mavx']],
    'fold256': ['crc32_fold.cc', ['-DMRC_FOLD_BITS=256', '-mavx2', '-mvpclmulqdq']],
    'fold512': ['crc32_fold.cc', ['-DMRC_FOLD_BITS=512', '-mavx512f', '-mvpclmulqdq']],
  }
  foreach name, kernel : kernels
    fold_objects += static_library(
      'mrc_' + name,
      kernel[0],
      cpp_args: [kernel[1], '-mpclmul'],
      include_directories: lib_inc,
    ).extract_all_objects(recursive: false)
  endforeach
endif

wire_lib = static_library(
  'mrc_wire',
  'crc32.cc',
  'encapsulation.cc',
  'frame.cc',
  'greeting.cc',
  'headers.cc',
  'icrc.cc',
  'parser.cc',
  objects: fold_objects,
  dependencies: [base_dep, isal_dep],
)
wire_dep = declare_dependency(link_with: wire_lib, dependencies: [base_dep, isal_dep])
