"""Keep somebody's words from being read as Markdown or HTML."""

import re


def escape(text: str) -> str:
    escaped = re.sub(r"([\\`*\[\]~|]|(?<!\w)_|_(?!\w))", r"\\\1", text)
    return escaped.replace("&", "&amp;").replace("<", "&lt;")
