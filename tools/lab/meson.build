libbpf_dep = dependency('libbpf', version: '>=1.0', required: get_option('lab'))
bpf_clang = find_program('clang', native: true, required: get_option('lab'))
if not libbpf_dep.found() or not bpf_clang.found()
  subdir_done()
endif

# The kernel's headers need asm/, which Debian keeps apart for each architecture.
multiarch = run_command(cpp.cmd_array(), '-print-multiarch', check: false).stdout().strip()
switch_object = custom_target(
  input: 'switch.bpf.c',
  output: 'switch.bpf.o',
  depend_files: ['switch_faults.bpf.h', 'switch_maps.bpf.h', 'switch_tables.h'],
  command: [
    bpf_clang,
    host_machine.endian() == 'big' ? '--target=bpfeb' : '--target=bpfel',
    ['-O2', '-g', '-Wall', get_option('werror') ? '-Werror' : []],
    ['-idirafter', libbpf_dep.get_variable(pkgconfig: 'includedir')],
    ['-idirafter', '/usr/include' / multiarch],
    ['-c', '@INPUT@', '-o', '@OUTPUT@'],
  ],
)
switch_bytes = custom_target(
  input: switch_object,
  output: 'switch_object.inc',
  command: ['sh', '-c', 'od -An -v -tu1 "$0" | sed "s/[0-9][0-9]*/&,/g"', '@INPUT@'],
  capture: true,
)

mrc_lab = executable(
  'mrc_lab',
  'channel.cc',
  'commands.cc',
  'delay_line.cc',
  'fault_schedule.cc',
  'keeper.cc',
  'main.cc',
  'net_namespace.cc',
  'network.cc',
  'options.cc',
  'report.cc',
  'site.cc',
  'switches.cc',
  'tenants.cc',
  'topology.cc',
  switch_bytes,
  # No frame waits for this code to be fast, and it compiles in half the time.
  cpp_args: '-O0',
  dependencies: [console_dep, link_dep, libbpf_dep, json_dep],
  install: true,
)
