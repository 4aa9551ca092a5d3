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
from functools import cache
from typing import Any

from kpibook.files import sha256
from kpibook.packets.packet import DRAWN

_RELEASED = {
    "7647b171d629af442502ade35e460a1dc4a3a28e1ff56a223c47a97cd094f5f2",
    "803481de70e03fe4ffbdb6e1e7dfa72a6bf38e93a5832b096fac476be135bd45",
}
"""Checksums of the style and script elements of kpibook 0.1.0 that have since changed."""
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

    with warnings.catch_warnings(action="ignore"):  # They would repeat the packet's text.
        books = [openpyxl.load_workbook(io.BytesIO(data), data_only=it) for it in (False, True)]
    return [sheet for book in books for sheet in book]


def _split_words(text: str) -> list[str]:
    return re.findall(_WORD, text)


def _split_note(data: bytes) -> list[str]:
    return _split_words(data.decode())


def _split_page(data: bytes) -> Iterator[str]:
    for match in _MARKUP.finditer(data.decode()):
        if (token := match[0]).startswith(_WHY):
            yield _WHY
            yield from _split_explanations(json.loads(token[len(_WHY) :].removesuffix("</script>")))
        elif not (match[1] and sha256(token.encode()) in _RELEASED):
            yield token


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
