"""Where the Snakefile, rules, notebooks and starting config are, in a checkout or a wheel.

A working folder's Snakefile imports this while a file there, such as `csv.py`, could still hide a
library. So it imports nothing that Snakemake has not.
"""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package, laid out as in the checkout.
ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "Snakefile"
NOTEBOOKS = ROOT / "notebooks"
PROFILES = ROOT / "profiles"
SCAFFOLD = PACKAGE / "scaffold"
