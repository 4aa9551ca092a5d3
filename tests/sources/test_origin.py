"""Stores on S3 and on web servers, as those really answer."""

import os
import time
import uuid
from functools import partial
from http.server import SimpleHTTPRequestHandler
from pathlib import Path

import pytest
import xarray as xr

from kpibook.extras.demo.stores import TESTS, UNITS, write_store
from kpibook.sources.zarr import columns, origin
from support.scans import EXECUTED, WINDOW, assert_matches_oracle, hourly, scan, scores
from support.servers import apache, free_port, in_front_of, serving, upload


@pytest.fixture
def bucket(s3):
    """Call it to put the store `s` in a new bucket. A new URL means a new client, too."""

    def fill():
        name = uuid.uuid4().hex
        upload(s3, "s", name, "s")
        return f"s3://{name}"

    write_store(Path("s"), hourly(), 168)
    return fill


@pytest.mark.parametrize("consolidated", [True, False])
def test_a_store_is_read_from_apache(consolidated):
    with apache() as (root, url):
        write_store(root / "s", hourly(), 100)
        if not consolidated:
            (root / "s/.zmetadata").unlink()
        assert_matches_oracle(scan(url=url), hourly())


def test_a_store_is_read_from_a_server_that_ignores_ranges(tmp_path):
    write_store(Path("s"), hourly(), 100)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        assert_matches_oracle(scan(url=url), hourly())


@pytest.mark.parametrize(
    ("methods", "expected", "cause"),
    [
        (["HEAD"], [75, 50], ""),
        (["HEAD", "GET"], [], "the server does not say how long its files are"),
    ],
)
def test_only_a_reply_to_head_may_leave_out_its_length(tmp_path, methods, expected, cause):
    class Proxy(SimpleHTTPRequestHandler):
        def send_header(self, name, value):
            if name != "Content-Length" or self.command not in methods:
                super().send_header(name, value)

    write_store(Path("s"), hourly(), 100)
    with serving(partial(Proxy, directory=tmp_path)) as url:
        found = scan(url=url)
    assert (scores(found), found.stores.cause[0]) == (expected, cause)


def test_metadata_past_the_limit_are_refused_unread():
    write_store(Path("s"), hourly(), 100)
    os.truncate("s/.zmetadata", 2**40)
    assert scan().stores.cause[0] == ".zmetadata is over 16 MiB"


def test_an_unreachable_server_leaves_every_store_unobserved_and_names_no_host():
    closed = f"http://127.0.0.1:{free_port()}"
    found = scan(*map(str, range(20)), url="s3://bucket", s3_endpoint=closed)
    assert set(found.stores.cause) == {"the server could not be reached"}
    assert set(found.stores.mend) == {"rerun"}


def test_no_aws_variable_changes_the_reader_and_none_is_lost(s3, bucket, monkeypatch):
    url, closed = bucket(), f"http://127.0.0.1:{free_port()}"
    variables = {
        **dict.fromkeys(["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_PROXY_URL"], closed),
        "AWS_ACCESS_KEY_ID": "half-a-pair",
        "AWS_ALLOW_HTTP": "false",
        "AWS_REQUEST_PAYER": "requester",
        "AWS_SERVER_SIDE_ENCRYPTION": "sse-c",
        "AWS_SKIP_SIGNATURE": "perhaps",
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    assert scores(scan(url=url, s3_endpoint=s3.meta.endpoint_url)) == [75, 50]
    assert {name: os.environ[name] for name in variables} == variables


def test_a_bucket_that_answers_403_for_absent_keys_is_read_and_its_losses_are_seen(s3, bucket):
    write_store(Path("s"), hourly() | {"y_qartod_results": hourly()[EXECUTED].astype("U1")}, 168)
    for key in ("y_qartod_results/0", "y_qartod_results/1", f"{EXECUTED}/2"):
        Path("s", key).unlink()
    with in_front_of(
        s3.meta.endpoint_url, lambda _, status: 403 if status == 404 else status
    ) as endpoint:
        found = scan("s", "t", url=bucket(), s3_endpoint=endpoint)
    assert scores(found)[0] == 75
    assert found.lost == {("s", f"{EXECUTED}/2"): [WINDOW.weeks[1]]}
    assert found.stores.cause[1] == "access was denied (HTTP 403), or the store does not exist"


@pytest.mark.parametrize(
    ("status", "cause", "mend"),
    [
        (301, "the bucket is not in the region that `s3_region` names", "check_store"),
        (400, "HTTP 400", "check_store"),
        (500, "HTTP 500", "rerun"),
    ],
)
def test_a_refusal_says_whether_a_rerun_can_mend_it(s3, status, cause, mend):
    with in_front_of(s3.meta.endpoint_url, lambda *_: status) as endpoint:
        (store,) = scan(url="s3://refusing", s3_endpoint=endpoint).stores.itertuples()
    assert (store.cause, store.mend) == (cause, mend)


def test_ten_seconds_of_slow_down_in_the_middle_of_a_scan_lose_nothing(s3, bucket):
    since = []

    def slow_down(path, status):
        since.extend([time.monotonic()] if path.endswith(f"{EXECUTED}/1") else [])
        return 503 if since and time.monotonic() < since[0] + 10 else status

    with in_front_of(s3.meta.endpoint_url, slow_down) as endpoint:
        assert_matches_oracle(scan(url=bucket(), s3_endpoint=endpoint), hourly())
    assert len(since) > 3


def test_a_server_that_stays_busy_is_waited_for_once_and_not_for_each_store(s3, monkeypatch):
    monkeypatch.setattr(origin, "PATIENCE_SECONDS", 3)
    monkeypatch.setattr("kpibook.sources.zarr.scan.STORES_AT_ONCE", 2)
    asked = []
    with in_front_of(s3.meta.endpoint_url, lambda path, _: asked.append(path) or 503) as endpoint:
        found = scan(*"abcd", url="s3://busy", s3_endpoint=endpoint)
    assert set(found.stores.cause) == {"HTTP 503: the server stayed too busy to answer"}
    tries = sorted(asked.count(f"/busy/{store}/zarr.json") for store in "abcd")
    assert tries[0] == tries[1] < tries[2]


@pytest.mark.parametrize("shard", [672, 1344], ids=["full", "part filled"])
@pytest.mark.parametrize("place", ["folder", "no ranges", "large"])
def test_a_shard_is_not_fetched_again_for_each_inner_chunk(tmp_path, monkeypatch, place, shard):
    arrays = hourly()
    dataset = xr.Dataset({name: ("time", values) for name, values in arrays.items()})
    dataset.time.attrs["units"], dataset[EXECUTED].attrs["tests_executed"] = UNITS, TESTS
    dataset.to_zarr("s", encoding={name: {"chunks": (12,), "shards": (shard,)} for name in arrays})
    if place == "large":
        monkeypatch.setattr(columns, "_SHARD_ITEMS", 400)
    with serving(partial(SimpleHTTPRequestHandler, directory=tmp_path)) as url:
        found = scan(url=url if place == "no ranges" else ".")
    assert_matches_oracle(found, arrays)
    stored = sum(path.stat().st_size for path in Path("s").rglob("*") if path.is_file())
    assert found.stores.bytes_fetched[0] < 2 * stored
