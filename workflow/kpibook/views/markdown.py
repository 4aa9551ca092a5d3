"""The team's own words, as the note quotes them."""

import re


def drop_reminder(text: str) -> str:
    """What follows ` -- ` is for the team alone."""
    return text.partition(" -- ")[0].rstrip(". ")


def escape(text: str) -> str:
    """Keep them from being read as Markdown or HTML."""
    escaped = re.sub(r"([\\`*\[\]~|]|(?<!\w)_|_(?!\w))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
