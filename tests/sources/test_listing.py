import random

import httpx
import pytest

from kpibook.sources.listing import NotAnIndex, parse_index, size_range
from kpibook.synthetic.archive import Archive, apache_size
from support.servers import apache

NAMES = [
    "OO-HYEA2--YDH-2025-06-24T00:05:00.000000Z.mseed",
    "a b&c <img src=x> 100% é#?_20250624T00.dat",
    "ends like a row 2025-01-01 10:00 9.9G",
]


@pytest.mark.parametrize(
    "options",
    ["FancyIndexing", "FancyIndexing HTMLTable", "FancyIndexing IconsAreLinks NameWidth=*"],
)
def test_apache_pages_give_every_name_and_a_range_that_holds_every_size(options):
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
    with apache(options) as (root, url):
        archive.write_sparse(root)
        index = parse_index(httpx.get(f"{url}x/").content, f"{url}x/")
    assert index.folders == ["sub folder/"]
    assert dict(index.files) == {name: apache_size(size) for name, size in files.items()}
    assert dict(parse_index(archive.page("/x/"), "/x/").files) == dict(index.files)
    for name, listed in index.files:
        assert size_range(listed)[1] <= files[name] <= size_range(listed)[2]


def test_a_listed_size_is_truncated():
    assert [size_range(it)[0] for it in ("4.4M", "972", "1.0K", "12G")] == [
        4613734,
        972,
        1024,
        12 * 2**30,
    ]


def page(*hrefs, size="1.0K"):
    rows = "".join(f'<a href="{href}">x</a> 2026-01-01 00:00 {size}\n' for href in hrefs)
    return f"<html><title>Index of /a/b</title><pre>{rows}</pre></html>".encode()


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
