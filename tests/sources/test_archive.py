"""The crawl against a server that misbehaves, judged by the cells that come out."""

import socket
import struct
import time
from pathlib import Path

import pytest

from kpibook.config.settings import Settings
from kpibook.errors import UserError
from kpibook.sources.archive.crawl import crawl
from kpibook.weeks import Window
from support.observatory import CAMERA, CTD, DATE, MIB, OBS, WEEKS, home
from support.quick import score
from support.reports import cells, read
from support.rules import derive
from support.servers import apache, free_port, write_sparse

DAY = "CAMDSB901/2026/07/22/"


def test_a_sound_archive_gives_the_scores_worked_out_by_hand(scored, site):
    assert cells(CTD, "technical") == [100, 85.7, 100]
    assert cells(CAMERA, "retention") == [100, 100, 100]
    assert cells(CTD, "science") == [100, 100, 90]
    assert not [path for path in site.requests if path.endswith(("07/12/", "08/03/"))]


def list_causes():
    return " ".join(read(f"results/{DATE}/capture/archive/listings.csv.gz").cause)


def whole_page(handler):
    return handler.archive.page(handler.path)


def reset(handler):
    handler.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    handler.close_connection = True


def cut_with_length(handler):
    handler.reply(
        200, whole_page(handler)[:-60], **{"Content-Length": str(len(whole_page(handler)))}
    )
    handler.close_connection = True


def cut_without_length(handler):
    handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + whole_page(handler)[:-60])
    handler.close_connection = True


def endless(handler):
    handler.close_connection = True
    try:
        handler.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
        for _ in range(200):
            handler.wfile.write(b" " * MIB)
    except OSError:
        pass


FAULTS = {
    "403": (403, "HTTP 403", 1),
    "404 below a parent that lists it": (404, "HTTP 404", 1),
    "500": (500, "HTTP 500", 3),
    "429": (429, "HTTP 429", 3),
    "reset": (reset, "connection broke", 3),
    "cut with length": (cut_with_length, "connection broke", 3),
    "cut without length": (cut_without_length, "cut off", 3),
    "maintenance": (
        lambda request: request.reply(200, b"<html><h1>Back soon</h1></html>"),
        "not an index",
        3,
    ),
    "other host": (
        lambda request: request.reply(302, Location=f"http://127.0.0.2:9{request.path}"),
        "another host",
        1,
    ),
    "other folder": (lambda request: request.reply(302, Location="/"), "another folder", 1),
    "redirect loop": (lambda request: request.reply(302, Location=request.path), "in a loop", 4),
    "says it is huge": (
        lambda request: request.reply(200, **{"Content-Length": str(2**40)}),
        "limit of 32 MiB",
        1,
    ),
    "endless": (endless, "limit of 32 MiB", 1),
}


@pytest.mark.parametrize("name", FAULTS)
def test_a_listing_that_fails_leaves_only_its_week_unobserved(site, name):
    site.faults[DAY], cause, requests = FAULTS[name]
    derive()
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]
    assert cells(CTD, "technical") == [100, 85.7, 100]
    assert sum(path.endswith(DAY) for path in site.requests) == 2 * requests  # Two rounds.
    assert (
        f"{CAMERA},2026-07-27,,\r\n".encode()
        in Path(f"results/{DATE}/weekly_delivery.csv").read_bytes()
    )
    assert cause in list_causes()


def test_a_listing_that_hangs_times_out(site):
    site.faults[DAY] = lambda handler: time.sleep(3)
    derive(timeout_seconds=1)
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]


def test_a_month_that_fails_touches_each_week_with_a_day_in_it(site):
    site.faults["CTDPFB901/2026/08/"] = 503
    derive()
    assert cells(CTD, "retention") == [100, 85.7, "unobserved"]


def test_retry_after_is_honoured_and_the_retry_counts(site):
    times = []

    def busy(handler):
        times.append(time.monotonic())
        return handler.reply(429, Retry_After="1") if len(times) == 1 else "pass"

    site.faults[DAY] = busy
    derive()
    assert cells(CAMERA, "technical") == [100, 100, 100]
    assert times[1] - times[0] >= 1


def test_a_missing_folder_is_zero_only_where_nothing_is_expected(site):
    site.faults["CTDPFB901/"] = 404
    derive()
    delivered = (
        read(f"results/{DATE}/weekly_delivery.csv").groupby("refDes").delivered_bytes.agg(list)
    )
    assert (delivered[OBS], delivered[CTD]) == (["0"] * 3, [""] * 3)


def test_a_folder_that_lists_no_year_is_like_one_that_is_missing(site):
    del site.archive.folders[f"/{home(CTD)}/"]["2026/"]
    for refdes in (CTD, OBS):
        site.archive.add(f"{home(refdes)}/Calibrations", None)
    derive()
    delivered = read(f"results/{DATE}/weekly_delivery.csv").groupby("refDes").delivered_bytes
    assert delivered.agg(list)[[OBS, CTD]].tolist() == [["0"] * 3, [""] * 3]


def test_a_name_counts_once_at_its_largest_size_wherever_that_copy_lies(site):
    for day, size in ((14, 9 * MIB), (28, 900)):
        name = f"CAMDSB901_192.0.2.7_202607{day}T000000_UTC.jpg"
        site.archive.add(f"{home(CAMERA)}/2026/07/{day}/addendum/{name}", size)
    derive()
    assert cells(CAMERA, "technical") == [125, 100, 100]


def test_a_day_that_its_month_does_not_list_delivered_nothing(site):
    del site.archive.folders[f"/{home(CAMERA)}/2026/07/"]["22/"]
    derive()
    assert cells(CAMERA, "technical") == [100, 85.7, 100]


def test_each_file_has_one_outcome_and_counts_for_the_day_in_its_name(site):
    folder = f"{home(CAMERA)}/2026/07/14"
    site.archive.add(f"{folder}/addendum/CAMDSB901_192.0.2.7_20260714T000000_UTC.jpg", 2 * MIB)
    for name in (
        "notes.txt",
        "x_20260231T00.jpg",
        "x_20260714T01.jpg.part",
        "x_20260101T00.jpg",
        "x_2026-07-28T00:00.jpg",
    ):
        site.archive.add(f"{folder}/{name}", 7 * MIB)
    derive()
    outcomes = read(f"results/{DATE}/file_outcomes.csv").set_index("refDes").loc[CAMERA]
    assert outcomes.to_dict() == {
        "counted": "43",
        "outside": "1",
        "undated": "2",
        "duplicate": "1",
        "ignored": "1",
    }
    assert cells(CAMERA, "technical") == [100, 100, 125]


@pytest.mark.parametrize("fault", [503, "refused", "hangs", "asks for an hour"])
def test_an_archive_that_is_down_is_one_message_after_bounded_requests(site, fault):
    """With 200 folders and 4 connections, asking for each thrice would take minutes."""
    site.faults["/"] = {
        "hangs": lambda handler: time.sleep(1),
        "asks for an hour": lambda handler: handler.reply(503, Retry_After="3600"),
    }.get(fault, fault)
    url = f"http://127.0.0.1:{free_port()}/" if fault == "refused" else site.url
    starts = [(f"A-B-C-D{n}", "") for n in range(200)]
    with pytest.raises(
        UserError, match=r"^The archive is down: none of 200 instrument folders[^\n]*$"
    ):
        crawl(
            starts, Window.of(WEEKS), Settings(archive_url=url, connections=4, timeout_seconds=0.2)
        )
    assert len(site.requests) < 200


def test_a_folder_that_links_to_itself_is_refused_at_the_depth_limit(site):
    with apache() as (root, url):
        write_sparse(site.archive, root)
        (root / home(CAMERA) / "2026/07/22/again").symlink_to(".")
        derive(archive_url=url)
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]
    assert "deeper than the limit of 6" in list_causes()


def test_a_listing_with_too_many_folders_is_refused_without_asking_for_them(site):
    for number in range(1000):
        site.archive.add(f"{home(CAMERA)}/2026/07/22/{number}", None)
    derive()
    assert cells(CAMERA, "technical") == [100, "unobserved", 100]
    assert len(site.requests) < 40


def test_the_log_names_a_listing_that_failed(site):
    site.faults[DAY] = 403
    score()
    assert "HTTP 403" in Path(f"results/{DATE}/pipeline.log").read_text()
