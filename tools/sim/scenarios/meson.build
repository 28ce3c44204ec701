# The quick ones run in every test, and the long ones with --full.
quick_scenarios = [
  'all-to-all',
  'dual-tor',
  'incast',
  'link-down',
  'lossy-link',
  'nic-down',
  'pair',
  'silent',
  'slow-plane',
]
long_scenarios = ['full-fabric', 'permutation', 'ring', 't1-outage']

scenario_folder = get_option('datadir') / 'mrc/scenarios'
scenario_files = []
foreach name : quick_scenarios + long_scenarios
  scenario_files += import('fs').copyfile(name + '.toml', install: true, install_dir: scenario_folder)
endforeach
