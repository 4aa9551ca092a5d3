"""No real reply of Nereus or MUSTANG was to be had. These are written from their documents."""

import json
import os
from pathlib import Path

import pytest

from kpibook.config.locations import SERVICES
from kpibook.config.settings import load_settings
from kpibook.files import write_atomic
from kpibook.sources import ANNOTATOR, MUSTANG, NEREUS, WITNESSES
from support.observatory import CAMERA, CTD, OBS
from support.reports import read
from support.servers import free_port, upload
from support.witnesses import CUT, HANG, ask

PCO2 = "RS01SBPS-SF01A-4F-PCO2WA101"
STATION = {"stations": {"OBSBBA901": "SYN01"}}
REPLY = b""""Percent Availability Metric"
"value","target","start","end","lddate"
"99.5","OO.SYN01..MHZ.Q","2026/07/13 00:00:00","2026/07/14 00:00:00","2026/07/20 09:00:00.25"
"12.0","OO.SYN01..MHZ.M","2026/07/13 00:00:00","2026/07/14 00:00:00","2026/07/15 02:11:04.1"
"40.25","OO.SYN01..HHZ.M","2026/07/13 00:00:00","2026/07/14 00:00:00","2026/07/15 02:11:04"
"0.000","OO.SYN01..MHZ.M","2026/07/14 00:00:00","2026/07/15 00:00:00","2026/07/16 02:00:00"
"NaN","OO.SYN01..MHZ.M","2026/07/15 00:00:00","2026/07/16 00:00:00","2026/07/17 02:00:00"
"100","UW.SYN01..MHZ.M","2026/07/16 00:00:00","2026/07/17 00:00:00","2026/07/18 02:00:00"
"""


@pytest.mark.parametrize(
    "respell",
    [
        bytes,
        lambda data: data.replace(b"\n", b"\r\n\r\n").replace(b'"', b""),
        lambda data: b"\xef\xbb\xbf" + data.partition(b"\n")[2].upper(),
        lambda data: data.replace(b"/", b"-").replace(b" 0", b"T0"),
    ],
)
def test_mustangs_latest_figure_holds_and_a_day_without_one_is_unknown(service, respell):
    service.replies["/"] = respell(REPLY)
    answer = ask(MUSTANG, mustang_url=service.url, **STATION)
    assert [row[2:] for row in answer.rows[:4]] == [
        ("2026-07-13", 99.5, 40.25),
        ("2026-07-14", 0, None),
        ("2026-07-15", None, None),
        ("2026-07-16", None, None),
    ]
    assert answer.reply == respell(REPLY)


def test_one_request_asks_for_the_real_arrays_thirteen_stations(service, rca):
    names = read(rca / "catalog/sitesDictionary.csv").refDes
    service.replies["/"] = REPLY.replace(b"SYN01", b"AXCC1")
    answer = ask(MUSTANG, list(names), mustang_url=service.url)
    [(_, query)] = service.asked
    assert len(query["sta"][0].split(",")) == 13
    assert query["timewindow"] == ["2026-07-13,2026-08-03"]
    assert {row[0] for row in answer.rows} == set(names[names.str.contains("OBS|HYDLF")])
    assert {row[0][-9:] for row in answer.rows if row[3]} == {"OBSBBA301", "HYDLFA305"}


@pytest.mark.parametrize(
    "reply",
    [
        {CTD: "OPERATIONAL", OBS: "NOT_DEPLOYED", CAMERA: None, "other": 3},
        {"status": "ok", "data": {CTD.lower(): "Operational", OBS: {"status": "not deployed"}}},
        [
            {"referenceDesignator": CTD, "operationalStatus": "OPERATIONAL"},
            {"refDes": OBS, "status": "NOT-DEPLOYED"},
        ],
    ],
)
def test_nereus_is_understood_in_near_forms(service, reply):
    service.replies["/"] = json.dumps(reply).encode()
    rows = ask(NEREUS, nereus_url=service.url).rows
    assert rows == [(CTD, "OPERATIONAL"), (OBS, "NOT_DEPLOYED")]


@pytest.mark.parametrize("witness", WITNESSES.values(), ids=str)
@pytest.mark.parametrize(
    "reply",
    [
        *(None, 403, 500, 204, HANG, CUT, b"", b"<html>Sign in</html>", b"Error 500: no database"),
        *(b'{"error": "gone"}', pytest.param(b"[" * 100_000, id="deep"), bytes(range(256))),
    ],
)
def test_one_that_refuses_hangs_or_talks_nonsense_has_a_cause_and_no_figure(
    service, witness, reply
):
    service.replies |= dict.fromkeys(["/", f"/annotations/{OBS}.json"], reply)
    url = service.url if reply is not None else f"http://127.0.0.1:{free_port()}"
    places = {witness.located_by[0]: url, "timeout_seconds": 0.1 if reply in (HANG, None) else 5}
    answer = ask(witness, [OBS], **places, **STATION)
    assert answer.fault
    assert not answer.rows
    assert "127.0.0.1" not in str(answer.fault)
    assert "as expected" not in str(answer.fault)


def test_a_file_of_annotations_past_the_limit_is_refused_unread():
    write_atomic(path := Path(f"zarr/annotations/{OBS}.json"), b"[]")
    os.truncate(path, 2**40)
    assert (
        str(ask(WITNESSES["annotations"], [OBS], zarr_url="zarr").fault)
        == f"{OBS}.json is over 16 MiB"
    )


def test_the_real_annotations_of_a_window_come_over_s3_with_no_address(rca, s3):
    notes = json.loads((rca / f"annotations/{PCO2}.json").read_text())
    trip = next(note for note in notes if note["id"] == 6399)
    trip["annotation"] += (
        " Ask first.o'last+rca@ocean.example.edu, or mailto:b@example.org, c [at] example.org."
    )
    Path("notes").mkdir()
    Path(f"notes/{PCO2}.json").write_text(json.dumps(notes))
    Path(f"notes/{CTD}.json").write_text("[{}]")
    upload(s3, "notes", "noted", "annotations")
    place = {"zarr_url": "s3://noted", "s3_endpoint": s3.meta.endpoint_url}
    answer = ask(ANNOTATOR, [PCO2, CTD, OBS], ["2025-07-14", "2025-07-21"], **place)
    assert [row[:4] for row in answer.rows] == [
        ("6400", "RS01SBPS", "2025-07-05T00:00:00Z", "2025-07-13T00:00:00Z"),
        ("6399", "RS01SBPS-SF01A", "2025-07-18T18:23:00Z", "2025-07-22T21:07:00Z"),
    ]
    assert answer.rows[1].text.endswith(
        "Ask [address removed], or [address removed], [address removed]."
    )
    assert answer.reply is None
    assert "1 file could not be read" in str(answer.fault)
    assert len(ask(ANNOTATOR, [PCO2], ["2014-01-06", "2026-01-05"], **place).rows) == 77


@pytest.mark.parametrize(
    ("text", "is_public"),
    [
        ("", True),
        ("zarr_url: s3://ooi-data/", True),
        ("archive_url: http://127.0.0.1:9/", False),
        ("zarr_url: zarr", False),
        ("s3_endpoint: http://127.0.0.1:9", False),
        *(("\n".join(f"{key}: {off}" for key in SERVICES), False) for off in ("null", "", "off")),
    ],
)
def test_the_public_services_are_the_default_only_beside_oois_own_sources(text, is_public):
    Path("config").mkdir()
    Path("config/config.yaml").write_text(text)
    for key, url in SERVICES.items():
        assert load_settings().locate(key) == (url if is_public else None)
        assert load_settings({key: None}).locate(key) is None
