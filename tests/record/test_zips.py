import io
import tracemalloc
import zipfile
from contextlib import suppress
from pathlib import Path

import openpyxl
import pytest

from kpibook.errors import UserError
from kpibook.record.headline import read_workbook
from kpibook.record.zips import read_entries, unpacked

TEXT = b"refDes,week\n" * 20
METHODS = [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA]


def pack(method, content=TEXT, **stated):
    with zipfile.ZipFile(data := io.BytesIO(), "w", method, compresslevel=1) as archive:
        archive.writestr("top/é.csv", content)
        for field, value in stated.items():
            setattr(archive.getinfo("top/é.csv"), field, value)
    return data.getvalue()


def read(data):
    return [content for _, content in read_entries(io.BytesIO(data), "a.zip")]


@pytest.mark.parametrize("method", METHODS)
def test_damage_to_any_byte_gives_a_message_or_no_other_content(method):
    sound = pack(method)
    assert read(sound) == [TEXT]
    for at in range(len(sound)):
        with suppress(UserError):
            assert read(sound[:at] + bytes([sound[at] ^ 0xFF]) + sound[at + 1 :]) in ([TEXT], [])


def test_a_damaged_lzma_packet_is_named_with_its_mend():
    sound = pack(zipfile.ZIP_LZMA)
    Path("a.zip").write_bytes(sound[:50] + b"\xff" * 8 + sound[58:])
    with (
        pytest.raises(UserError, match=r"a.zip is not a sound ZIP .* Get a new copy"),
        unpacked(Path("a.zip")),
    ):
        pass


def test_bzip2_is_refused_since_it_cannot_be_unpacked_within_a_limit():
    with pytest.raises(UserError, match="pack it again as an ordinary ZIP"):
        read(pack(zipfile.ZIP_BZIP2))


def test_an_entry_that_understates_its_size_is_not_unpacked_whole():
    data = pack(zipfile.ZIP_DEFLATED, bytes(2**24), file_size=10)
    tracemalloc.start()
    try:
        with pytest.raises(UserError, match="not a sound ZIP"):
            read(data)
        assert tracemalloc.get_traced_memory()[1] < 2**20
    finally:
        tracemalloc.stop()


def test_a_packets_workbook_that_is_none_or_has_a_far_cell_is_refused():
    with pytest.raises(UserError, match=r"kpi\.xlsx cannot be read"):
        read_workbook(pack(zipfile.ZIP_STORED))
    book = openpyxl.Workbook()
    book.active["XFD1048576"] = 1
    book.save(data := io.BytesIO())
    with pytest.raises(UserError, match="a cell far outside"):
        read_workbook(data.getvalue())
