install_data(
  'README.md',
  'packets.md',
  'protocol.md', 'additions.md',
  'requirements.tsv',
  'vectors.tsv',
  install_dir: get_option('datadir') / 'mrc/spec',
)
