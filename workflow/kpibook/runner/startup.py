"""Over a second saved in every process that imports Snakemake or nbformat."""

import atexit
import gc
import sys


def trim_overhead() -> None:
    # jsonschema builds this optional parser at import, for a format that neither of them uses.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # The last collections, on the way out, would walk every object of a thousand modules.
    atexit.register(gc.freeze)
