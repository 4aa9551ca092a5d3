"""Find what a page, note or workbook holds that today's drawing of it does not.

Each is read as a row of tokens: tags, words, numbers and marks. Those of the sealed file must all
come in the drawn one, in the same order.
"""

import io
import json
import re
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from functools import cache, lru_cache
from typing import Any

from kpibook.errors import UserError
from kpibook.files import sha256
from kpibook.runner.packet import DRAWN

_RELEASED = {
    "7647b171d629af442502ade35e460a1dc4a3a28e1ff56a223c47a97cd094f5f2",
    "803481de70e03fe4ffbdb6e1e7dfa72a6bf38e93a5832b096fac476be135bd45",
    "16f650f71969a1d25ae3abf38de5ab21edb6c945f45324da5a0b45d67db28966",
    "3ba9a37c38129ea5372b930e82a574be4b6383775ac987a4f9058f4bbda886f6",
    "9a7c41be5c5ab1ac844c9b4d5af0574a21064c27057ce09b84e3cf5bb50acf97",
    "4e63a3563b1b181006007c8fec0e79f9cb98cb7b3008d63d85172fecd0fe0989",
}
"""Checksums of the styles, scripts and security policies of earlier releases' pages."""
_MAX_CELLS = 5_000_000
"""From A1 to a sheet's last cell. openpyxl makes an object of each, even of an empty one."""
_TAG = re.compile(r'<(\w+)((?: [\w-]+(?:="[^"]*")?)*)>')
_WORD = r"[-+]?\w+(?:[.,-]\w+)*|\S"
_MARKUP = re.compile(rf"<(style|script)\b[^>]*>.*?</\1>|<[^>]*>|{_WORD}", re.DOTALL)
_WHY = '<script type="application/json" id="why-data">'


def find_additions(name: str, found: bytes, drawn: bytes, marks: Sequence[str]) -> Iterator[str]:
    """It must also have each of the `marks` wherever the drawn one has."""
    split = dict(zip(DRAWN, (_split_page, _split_note, _split_workbook), strict=True))[name]
    has, gives = list(split(found)), list(split(drawn))
    known, rest = set(gives), iter(gives)
    if strange := [it for it in has if it not in known] or [it for it in has if it not in rest]:
        yield f"data/{name} holds what kpibook does not draw there, such as {strange[0]!r:.140}"
    for mark in marks:
        words = " ".join(_split_words(mark))
        if " ".join(has).count(words) < " ".join(gives).count(words):
            yield f"data/{name} lacks the mark {mark!r}"


def open_workbook(data: bytes) -> list[Any]:
    """Its sheets with their formulas, and again with the values that were saved."""
    import openpyxl

    try:
        with warnings.catch_warnings(action="ignore"):  # They would repeat the packet's text.
            books = [openpyxl.load_workbook(io.BytesIO(data), data_only=it) for it in (False, True)]
    except Exception:  # A file that is no workbook can make the reader raise anything.
        raise UserError(f"data/{DRAWN[2]} cannot be read as an Excel workbook.") from None
    sheets = [sheet for book in books for sheet in book]
    if any(sheet.max_row * sheet.max_column > _MAX_CELLS for sheet in sheets):
        raise UserError(f"data/{DRAWN[2]} has a cell far outside what kpibook draws there.")
    return sheets


def _split_words(text: str) -> list[str]:
    return re.findall(_WORD, text)


def _split_note(data: bytes) -> list[str]:
    return _split_words(data.decode())


def _split_page(data: bytes) -> Iterator[str]:
    for match in _MARKUP.finditer(data.decode()):
        if (token := match[0]).startswith(_WHY):
            yield _WHY
            yield from _split_explanations(json.loads(token[len(_WHY) :].removesuffix("</script>")))
        elif not token.startswith("<"):
            yield token
        else:
            yield from _split_element(token)


@lru_cache(maxsize=4096)
def _split_element(text: str) -> list[str]:
    """A tag's attributes and classes count one by one, so that a later release may add some."""
    if sha256(text.encode()) in _RELEASED:
        return []
    if (tag := _TAG.fullmatch(text)) is None:
        return [text]
    parts = [
        f"{name}={part}"
        for name, value in re.findall(r'([\w-]+)(?:="([^"]*)")?', tag[2])
        for part in (value.split() if name == "class" else [value])
    ]
    return [f"<{tag[1]}>", *(f"<{tag[1]} {it}>" for it in parts)]


def _split_explanations(why: dict[str, Any]) -> Iterator[str]:
    split_line = cache(lambda number: _split_words(" ".join(why["lines"][number])))
    for refdes, by_week in why["why"].items():
        for week, cells in zip(why["weeks"], by_week, strict=True):
            for metric, lines in enumerate(cells):
                yield f"{refdes} {week} {metric}"
                yield from (word for number in lines for word in split_line(number))


def _split_workbook(data: bytes) -> Iterator[str]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        yield from sorted(archive.namelist())  # A picture or a text box is a part of its own.
    for sheet in open_workbook(data):
        yield f"{sheet.title}, with {len(sheet.conditional_formatting)} conditional formats"
        for cell in (it for row in sheet.iter_rows() for it in row if it.value is not None):
            yield f"{sheet.title}!{cell.coordinate} as {cell.number_format}"
            yield from _split_words(str(cell.value))
