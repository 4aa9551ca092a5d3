# Any key may be left out. README.md lists them all, with their defaults.

# Archive folders that are not SUBSITE/NODE/CODE.
path_overrides:
  RS03INT1-MJ03C-07-D1000A301: RS03INT1/MJ03C/RASFLA301_D1000
