import random

import httpx
import pytest

from kpibook.extras.demo.archive import FOOTER, HEADER, Archive, apache_size
from kpibook.model.layout import size_range
from kpibook.sources.archive.listing import NotAnIndex, parse_index
from support.servers import apache, nginx, real_frame, write_sparse

NAMES = [
    "OO-HYEA2--YDH-2025-06-24T00:05:00.000000Z.mseed",
    "a b&c <img src=x> 100% é#?_20250624T00.dat",
    "ends like a row 2025-01-01 10:00 9.9G",
]


LINKS = '<A HREF="2030/">Plans</A> <a href="terms_20260101T00.pdf">Terms</a> 2026-01-01 00:00 9M'
BUSY_FRAME = (
    f"{HEADER}<TABLE><TR><TD>{LINKS}</TD></TR><TR><TD>",
    f"</TD></TR></TABLE><PRE>{LINKS}\n</PRE>{FOOTER}",
)
SET_UPS = {
    "as OOI's": {},
    "stock": {"options": "", "frame": None},
    "table": {"options": "HTMLTable"},
    "icons are links": {"options": "IconsAreLinks SuppressColumnSorting"},
    "links round it": {"frame": BUSY_FRAME},
    "table with links round it": {"options": "HTMLTable", "frame": BUSY_FRAME},
}


@pytest.mark.parametrize("set_up", SET_UPS)
def test_apache_pages_give_every_name_and_a_range_that_holds_every_size(set_up):
    chance = random.Random(1)
    sizes = [
        0,
        972,
        973,
        10188,
        10189,
        996_351,
        996_352,
        *(int(2 ** chance.uniform(5, 40)) for _ in range(400)),
    ]
    files = dict(zip([*NAMES, *map(str, range(len(sizes)))], sizes, strict=False))
    archive = Archive()
    archive.add("x/sub folder", None)
    for name, size in files.items():
        archive.add(f"x/{name}", size)
    with apache(**SET_UPS[set_up]) as (root, url):
        write_sparse(archive, root)
        index = parse_index(httpx.get(f"{url}x/").content, f"{url}x/")
    assert index.folders == ["sub folder/"]
    assert dict(index.files) == {name: apache_size(size) for name, size in files.items()}
    assert dict(parse_index(archive.page("/x/"), "/x/").files) == dict(index.files)
    for name, listed in index.files:
        assert size_range(listed)[1] <= files[name] <= size_range(listed)[2]


def test_nginx_pages_give_every_name_with_its_exact_size():
    archive = Archive()
    archive.add("x/empty", None)
    for size, name in enumerate(NAMES, 5_000_000):
        archive.add(f"x/{name}", size)
    with nginx() as (root, url):
        write_sparse(archive, root)
        index, empty = (
            parse_index(httpx.get(url + folder).content, url + folder)
            for folder in ("x/", "x/empty/")
        )
    assert index.folders == ["empty/"]
    assert dict(index.files) == dict(zip(NAMES, ["5000000", "5000001", "5000002"], strict=True))
    assert (empty.folders, empty.files) == ([], [])


def test_the_real_pages_give_what_they_list(rca):
    instrument, month, day = (
        parse_index((rca / f"archive/{name}.html").read_bytes(), "/files/a/b/")
        for name in ("instrument", "month", "day")
    )
    years = [f"{year}/" for year in (2009, *range(2015, 2027))]
    assert instrument.folders == [*years, "Calibrations/", "est/", "processed/"]
    assert [size for _, size in instrument.files] == ["5.6M", "827"]
    assert (month.folders[:4], month.files) == (["01/", "02/", "03/", "05/"], [])
    assert (len(day.files), sum(size_range(size)[0] for _, size in day.files)) == (45, 768_129_024)


def test_a_real_page_that_is_cut_anywhere_is_refused(rca):
    page = (rca / "archive/instrument.html").read_bytes().rstrip()
    for whole in (page, b"<html><pre>A header that is a page</pre></html>" + page):
        assert len(parse_index(whole, "/").folders) == 16
        for length in range(len(whole)):
            with pytest.raises(NotAnIndex):
                parse_index(whole[:length], "/")


NOTICES = [
    "",
    "<H1>Index of /files</H1>Back soon.",
    "<pre>Down for maintenance.</pre>",
    "<pre></pre>",
    '<pre><a href="../">../</a> is all that works today.</pre>',
    '<table><tr><td><a href="/files/">Parent Directory</a></td></tr></table>',
    f"<pre>{LINKS}</pre>",
]


@pytest.mark.parametrize("notice", NOTICES)
def test_a_notice_inside_a_header_and_footer_is_no_index(notice):
    with pytest.raises(NotAnIndex, match="not an index"):
        parse_index(f"{HEADER}{notice}{FOOTER}".encode(), "/files/a/")


def test_a_notice_inside_the_real_header_and_footer_is_no_index(rca):
    for notice in NOTICES:
        with pytest.raises(NotAnIndex, match="not an index"):
            parse_index(notice.join(real_frame(rca)).encode(), "/files/a/")


def test_a_listed_size_is_truncated():
    assert [size_range(size)[0] for size in ("4.4M", "972", "1.0K", "12G")] == [
        4613734,
        972,
        1024,
        12 * 2**30,
    ]


def page(*hrefs, size="1.0K"):
    rows = "".join(f'<a href="{href}">x</a> 2026-01-01 00:00 {size}\n' for href in hrefs)
    return f"<html><pre>Name Last modified Size<hr>{rows}</pre></html>".encode()


def test_only_direct_children_are_taken():
    away = [
        "../",
        "./",
        "/a/",
        "?C=N;O=D",
        "http://other.example/a/b/z/",
        "c/d/",
        "%2e%2e/",
        "e%2Ff/",
        "../b/",
    ]
    index = parse_index(page(*away, "/a/b/own/", "f.dat", "./f.dat"), "http://host.example/a/b/")
    assert (index.folders, index.files) == (["own/"], [("f.dat", "1.0K")])


def test_a_file_with_no_size_spoils_the_listing():
    with pytest.raises(NotAnIndex, match="without its size"):
        parse_index(page("f.dat", size="-"), "/a/b/")
