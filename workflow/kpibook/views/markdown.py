"""The team's own words, as the note quotes them."""

import re


def as_clause(text: str) -> str:
    """A note or a cause without its full stop."""
    return text.rstrip(". ")


def escape(text: str) -> str:
    """Keep them from being read as Markdown or HTML."""
    escaped = re.sub(r"([\\`*\[\]~|]|(?<!\w)_|_(?!\w))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
