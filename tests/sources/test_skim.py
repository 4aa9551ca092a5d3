"""From a server, a time chunk is read without its noise. A local folder's is read whole."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from kpibook.extras.demo.stores import write_store
from support.sampling import examples
from support.scans import MONDAY, RESULTS, gross_range_counts, scan, tell
from support.servers import apache, upload

ROWS = 600_000
TICK = 2.0**-21
"""The least step between two timestamps of these years."""


@pytest.fixture(scope="module")
def server():
    with apache() as served:
        yield served


def noisy():
    """A record each second, from a day before the window. The noise fills each lowest byte."""
    noise = np.random.default_rng(0).integers(0, 2000, ROWS)
    return MONDAY - 86400 + np.arange(ROWS) + TICK * noise


def write(folder, time):
    shutil.rmtree(folder / "s", ignore_errors=True)
    flags = np.where(np.arange(len(time)) % 4, 1, 4).astype("u1")
    write_store(folder / "s", {"time": time, RESULTS: flags}, 700_000)
    return folder / "s/time/0"


def test_about_half_of_a_noisy_time_chunk_is_fetched(s3):
    size = write(Path(), noisy()).stat().st_size
    upload(s3, "s", "skim", "s")
    far, near = scan(url="s3://skim", s3_endpoint=s3.meta.endpoint_url), scan()
    assert gross_range_counts(far)["2026-07-15", 4] == 86400 / 4
    assert near.stores.bytes_fetched[0] - far.stores.bytes_fetched[0] > 0.4 * size
    assert tell(far) == tell(near)


def test_one_pair_of_close_timestamps_has_no_byte_fetched_twice(server):
    (root, url), time = server, noisy()
    time[300_001] = time[300_000] + TICK
    write(root, time)
    far, near = scan(url=url), scan(url=root)
    assert 0 <= far.stores.bytes_fetched[0] - near.stores.bytes_fetched[0] <= 2048  # Its header.
    assert tell(far) == tell(near)


HARMS = {
    "none": lambda time, row: time[row],
    "a tick later than the last": lambda time, row: time[row - 1] + TICK,
    "a tick earlier than the last": lambda time, row: time[row - 1] - TICK,
    "repeated": lambda time, row: time[row - 1],
    "a tick before its second": lambda time, row: np.floor(time[row]) - TICK,
    "on its second": lambda time, row: np.floor(time[row]),
    "in the window": lambda time, row: MONDAY + 1000.5,
    "unknown": lambda time, row: np.nan,
}


@examples(12, 30)
@given(
    st.sampled_from(list(HARMS)),
    st.sampled_from([131_072, 2 * 86400, 3 * 86400, 300_001, 393_215]),
    st.sampled_from([slice(0), slice(100_000, 330_000), slice(None)]),
)
@example("a tick before its second", 2 * 86400, slice(0))
@example("a tick earlier than the last", 300_001, slice(0))
def test_a_timestamp_that_is_out_by_the_least_amount_is_seen(server, harm, row, quiet):
    """In the `quiet` rows the lowest byte compresses, and the next has the noise."""
    (root, url), time = server, noisy()
    time.view("u8")[quiet] &= ~np.uint64(0xFF)
    time[quiet] += 256 * TICK * np.random.default_rng(1).integers(0, 2000, ROWS)[quiet]
    time[row] = HARMS[harm](time, row)
    write(root, time)
    assert tell(scan(url=url)) == tell(scan(url=root))


@examples(12, 25)
@given(st.integers(0, 3), st.sampled_from([0, 131_076, -9]), st.sampled_from([0, 255]))
def test_stored_bytes_that_are_spoilt_are_judged_as_in_the_whole_chunk(server, block, offset, byte):
    root, url = server
    data = bytearray((path := write(root, noisy())).read_bytes())
    start = int.from_bytes(data[20 + 4 * block :][:4], "little") + offset
    data[start : start + 4] = [byte] * 4
    path.write_bytes(data)
    assert tell(scan(url=url)) == tell(scan(url=root))
