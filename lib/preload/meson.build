# What mrc_run preloads: libmrc-verbs, and the C library's calls by which programs look for devices. It does not
# depend on libibverbs, so a program can still bring its own.
preload_lib = shared_library(
  'mrc-run',
  'device_files.cc',
  'dlopen.cc',
  'file_calls.cc',
  'unused_notice.cc',
  kwargs: verbs_parts,
  link_args: verbs_link_args,
)
