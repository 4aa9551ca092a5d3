"""A second saved in every process that imports Snakemake or nbformat."""

import sys


def skip_iri_grammar() -> None:
    """jsonschema builds this optional parser at import, for a format that neither of them uses."""
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
