"""Where the Snakefile, rules, notebooks and starting config are, in a checkout or a wheel."""

from functools import cache
from pathlib import Path

from kpibook.files import digest, sha256_file

PACKAGE = Path(__file__).resolve().parent
# A wheel carries them inside the package, laid out as in the checkout.
ROOT = PACKAGE / "_bundled" if (PACKAGE / "_bundled").is_dir() else PACKAGE.parents[1]
SNAKEFILE = ROOT / "Snakefile"
NOTEBOOKS = ROOT / "notebooks"
PROFILES = ROOT / "profiles"
SCAFFOLD = PACKAGE / "scaffold"


@cache
def code_digest() -> str:
    """A hash of the package, so that an edit to it counts as a changed input."""
    files = [*PACKAGE.rglob("*.py"), *(PACKAGE / "views" / "templates").rglob("*.*")]
    return digest({it.relative_to(PACKAGE).as_posix(): sha256_file(it) for it in files})
