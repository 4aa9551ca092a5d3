"""A scan that has an earlier one's outlines fetches less, and finds just the same."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.far_s3 import far_server
from kpibook.config.settings import Settings
from kpibook.extras.demo.stores import write_store
from kpibook.model.tables import OUTLINES, STORES
from kpibook.sources import ZARR
from kpibook.sources.zarr import origin
from kpibook.sources.zarr.scan import scan_stores
from kpibook.weeks import Window, weeks_between
from support.observatory import DATE
from support.quick import build
from support.rules import capture
from support.sampling import examples
from support.scans import MONDAY, RESULTS, WINDOW, hourly, scan, tell
from support.servers import in_front_of, upload

WEEKS = weeks_between("2026-07-06", "2026-08-17")
windows = st.integers(0, 5).map(lambda first: Window.of(WEEKS[first : first + 2]))


@examples(25, 60)
@given(
    windows,
    windows,
    st.integers(60, 500),
    st.lists(
        st.tuples(
            st.booleans(),
            st.integers(0, 899),
            st.sampled_from([np.nan, np.inf, -400.0, 1.0, 300.0, None]),
        ),
        max_size=3,
    ),
    st.integers(0, 100),
)
def test_whatever_has_changed_since_the_outlines_change_no_result(
    first, second, rows, harms, appended
):
    """A harm moves a timestamp by some hours or loses its chunk, before or after the first scan."""
    times = MONDAY + 3600.0 * np.arange(-300, 700)
    flags = np.random.default_rng(rows).choice([1, 4], 1000).astype("u1")
    with tempfile.TemporaryDirectory() as folder:
        place, store = Settings(zarr_url=folder), Path(folder, "s")
        write_store(store, {"time": times[:900], RESULTS: flags[:900]}, rows)
        group = zarr.open_group(store, use_consolidated=False)

        def harm(when):
            for _, row, hours in (harm for harm in harms if harm[0] == when):
                if hours is None:
                    (store / f"time/{row // rows}").unlink(missing_ok=True)
                else:
                    group["time"][row] += 3600 * hours

        harm(False)
        outlines = scan_stores({"s": "s"}, first, place, 2).outlines
        harm(True)
        for name, values in (("time", times), (RESULTS, flags)) if appended else ():
            group[name].append(values[900 : 900 + appended])
        zarr.consolidate_metadata(store)
        fresh, again = (
            scan_stores({"s": "s"}, second, place, 2, None, memo) for memo in (None, outlines)
        )
    assert tell(again) == tell(fresh)


@pytest.mark.parametrize("may_list", [True, False])
def test_a_time_chunk_whose_etag_is_the_same_is_not_fetched_again(s3, may_list):
    write_store(Path("s"), hourly(), 168)
    upload(s3, "s", f"outlines-{may_list}".lower(), "s")
    asked = []

    def note(path, status):
        asked.append(path)
        return 403 if "list-type" in path and not may_list else status

    with in_front_of(s3.meta.endpoint_url, note) as endpoint:
        place = Settings(zarr_url=f"s3://outlines-{may_list}".lower(), s3_endpoint=endpoint)
        first = scan_stores({"s": "s"}, WINDOW, place, 2)
        again = scan_stores({"s": "s"}, WINDOW, place, 2, None, first.outlines)
    flags = sum(Path(f"s/x_qartod_executed/{number}").stat().st_size for number in (1, 2))
    assert again.stores.bytes_fetched[0] == Path("s/.zmetadata").stat().st_size + flags
    assert tell(again) == tell(first)
    assert any("list-type" in request for request in asked)


def test_an_outline_that_cannot_be_read_is_ignored():
    write_store(Path("s"), hourly(), 168)
    first = scan()
    spoilt = first.outlines.assign(
        outline=first.outlines.outline.str.replace(r"\d+\.0", "null", regex=True)
    )
    assert tell(scan_stores({"s": "s"}, WINDOW, Settings(zarr_url="."), 2, None, spoilt)) == tell(
        first
    )


def test_so_is_a_file_of_outlines(site):
    (capture().captures[ZARR].folder / OUTLINES.file).write_bytes(b"spoilt")
    assert capture(refresh=True).captures[ZARR].load(STORES).outcome[0] == "read"


def test_the_next_report_takes_the_outlines_from_the_last_ones_packet(site):
    build()  # A shared folder would not do: a copy of a file has another ETag.
    captures = [capture(day).captures[ZARR] for day in (DATE, "2026-08-10")]
    first, second = (kept.load(STORES).bytes_fetched.sum() for kept in captures)
    time = sum(path.stat().st_size for path in Path("zarr/ctd/time").glob("[0-9]*"))
    assert first - second > time
    assert len(captures[1].load(OUTLINES)) == 4


@pytest.mark.long
def test_many_requests_are_in_flight_but_no_more_than_the_cap():
    write_store(Path("s"), hourly(), 4)
    with far_server(Path.cwd()) as (endpoint, take_counts):
        assert scan(url="s3://bucket", s3_endpoint=endpoint).stores.outcome[0] == "read"
        assert 8 < take_counts()["connections"] <= origin.S3_CONNECTIONS
