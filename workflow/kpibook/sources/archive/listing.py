"""What an index page says."""

import re
from dataclasses import dataclass
from urllib.parse import unquote, urljoin, urlsplit

from selectolax.lexbor import LexborHTMLParser, LexborNode

from kpibook.model.layout import SIZE

_COLUMNS = re.compile(rf"\d:\d\d(?::\d\d)?\s+({SIZE.pattern})(?:\s|$)")
_PLAIN_HREF = re.compile(r"(?:\./[^/?#]+|[^/?#:]+)/?")
_HEADING = re.compile(r"\s*Name\s*Last modified\s*Size")


class NotAnIndex(ValueError):
    """The page cannot be trusted to list the whole folder."""


@dataclass(frozen=True)
class Index:
    folders: list[str]
    files: list[tuple[str, str]]
    """Each name, with its size as listed."""


def parse_index(page: bytes, url: str) -> Index:
    """The direct children of the folder at `url`. Links that lead elsewhere are passed over.

    A page must hold exactly one listing. If the page or the listing lacks its end tag, the page is
    taken as cut off.
    """
    listing = _find_listing(page)
    entries: dict[str, str] = {}
    for link in listing.css("a[href]"):
        name = _child_name(link.attrs["href"] or "", url)
        if name and not entries.get(name):  # An icon may link to the same file, with no size.
            entries[name] = "" if name.endswith("/") else _listed_size(link, listing)
    files = [(name, size) for name, size in entries.items() if not name.endswith("/")]
    if not all(size for _, size in files):
        raise NotAnIndex("the index lists a file without its size")
    return Index([name for name in entries if name.endswith("/")], files)


def _find_listing(page: bytes) -> LexborNode:
    """The block that the server wrote. What lies round it is the site's, and may be anything."""
    blocks = [
        block for block in LexborHTMLParser(page).css("pre, table") if _opens_a_listing(block)
    ]
    if len(blocks) != 1:
        raise NotAnIndex("the page is not an index")
    # Without Content-Length, an end tag that never came is the only sign of a cut.
    text, tag = page.lower(), str(blocks[0].tag).encode()
    if not text.rfind(b"<" + tag) < text.rfind(b"</" + tag) < text.rfind(b"</html>"):
        raise NotAnIndex("the page was cut off")
    return blocks[0]


def _opens_a_listing(block: LexborNode) -> bool:
    """Apache opens one with its column headings, and nginx with a bare link to the parent."""
    if block.tag == "table":
        row = block.css_first("tr")
        is_layout = row is None or row.css_first("pre, table") is not None
        return not is_layout and bool(row and _HEADING.match(row.text()))
    first = block.child
    if first is not None and first.tag == "a" and first.text() == first.attrs.get("href") == "../":
        # A notice may lead back in the same way, but then its words follow no link of their own.
        return first.next is None or not first.next.text().strip() or first.next.tag == "a"
    return bool(_HEADING.match(block.text()))


def _child_name(href: str, url: str) -> str | None:
    if _PLAIN_HREF.fullmatch(href):
        name = href.removeprefix("./")
    else:
        try:
            base, target = urlsplit(url), urlsplit(urljoin(url, href))
        except ValueError:
            return None
        if target.netloc != base.netloc or not target.path.startswith(base.path):
            return None
        name = target.path.removeprefix(base.path)
    name = unquote(name, errors="backslashreplace")
    stem = name.removesuffix("/")
    return None if stem in ("", ".", "..") or "/" in stem else name


def _listed_size(link: LexborNode, listing: LexborNode) -> str:
    """In `<pre>` the columns follow the link. In a table they are the cells after its own."""
    cell = link.parent
    if cell is not None and listing.tag == "table":
        texts = []
        while (cell := cell.next) is not None:
            texts.append(cell.text())
        columns = " ".join(texts)
    else:
        after = link.next
        columns = (after.text_content or "").partition("\n")[0] if after is not None else ""
    match = _COLUMNS.search(columns)
    return match[1] if match else ""
