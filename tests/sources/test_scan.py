import json
import shutil
import tempfile
import threading
import time as clock
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st
from zarr.codecs import BloscCodec

from kpibook.config.settings import Settings
from kpibook.extras.demo.stores import TESTS, write_store
from kpibook.scoring.science import score_weeks, sum_flag_weeks
from kpibook.sources.zarr import origin, timeaxis
from kpibook.sources.zarr import scan as scan_module
from kpibook.sources.zarr import tally as tally_module
from kpibook.sources.zarr.scan import scan_stores
from support.sampling import examples
from support.scans import (
    EXECUTED,
    MONDAY,
    RESULTS,
    WINDOW,
    assert_matches_oracle,
    gross_range_counts,
    hourly,
    scan,
    scores,
)


@st.composite
def damaged_stores(draw):
    random = np.random.default_rng(draw(st.integers(0, 10_000)))
    time = MONDAY + 10800.0 * np.sort(
        random.choice(np.arange(-40, 160), draw(st.integers(1, 150)), replace=False)
    )
    for damage in draw(
        st.lists(st.sampled_from(["double", "part", "nan", "repeat", "shuffle"]), max_size=3)
    ):
        start, stop = np.sort(random.integers(0, len(time) + 1, 2))
        if damage in ("double", "part"):
            time = np.concatenate(
                [time, time] if damage == "double" else [time[:stop], time[start:]]
            )
        elif damage == "nan":
            time[random.choice([0, -1, start % len(time)])] = np.nan
        elif damage == "repeat":
            time = np.repeat(time, random.integers(1, 3, len(time)))
        else:
            random.shuffle(time[start:stop])
    bins = draw(st.sampled_from([(), (3,)]))

    def column(choices, dtype):
        return random.choice(np.array(choices, dtype), (len(time), *bins))

    digits = ["11", "13", "41", "14", "21", "99", "19", "0", "n", "na", "", "25"]
    executed = [
        (digits, "U2"),
        (["1", "2", "4", "n", "0"], "U1"),
        ([*digits, "nan", "255"], object),
        None,
    ]
    results = [
        ([1, 2, 3, 4, 9, 0, 255], "u1"),
        ([1, 4, 9, np.nan], "f4"),
        (["1", "4.0", "nan"], "U3"),
        (["4", "1.0", ""], object),
    ]
    arrays = {"time": time, RESULTS: column(*draw(st.sampled_from(results)))}
    if kind := draw(st.sampled_from(executed)):
        arrays[EXECUTED] = column(*kind)
        if draw(st.booleans()) and draw(st.booleans()):
            del arrays[RESULTS]
    return (
        arrays,
        {name: draw(st.integers(25, 400)) for name in arrays},
        draw(st.sampled_from([0, 1])),
    )


@examples(50, 120)
@given(damaged_stores(), st.sampled_from([5, 40, 10**6]))
def test_any_damaged_store_is_counted_as_a_whole_array_oracle_counts_it(store, slab_items):
    arrays, rows, place = store
    order = {EXECUTED: {"tests_executed": [TESTS, "climatology_test, gross_range_test"][place]}}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(timeaxis, "_SLAB_ITEMS", slab_items)
        write_store(Path(folder, "s"), arrays, rows, order)
        assert_matches_oracle(scan(url=folder), arrays, place)


def long_history(days=400):
    """One record in 10 s, in chunks of several Blosc blocks, so that only their ends are probed."""
    time = MONDAY + 10.0 * np.arange(-(days - 60) * 8640, 60 * 8640)
    return time + np.random.default_rng(0).uniform(0, 0.01, len(time))


@pytest.mark.parametrize(
    "pieces",
    [
        [(0, 400), (0, 400)],
        [(0, 350), (0, 400)],
        [(0, 400), (345, 400)],
        [(0, 390), (348, 400)],
        [(0, 400), (10, 100)],
    ],
    ids=["whole", "rebuilt", "tail", "inside a chunk", "old part"],
)
def test_doubling_is_seen_from_the_ends_of_long_chunks(pieces):
    history = long_history()
    time = np.concatenate([history[8640 * start : 8640 * stop] for start, stop in pieces])
    copy = np.concatenate(
        [
            np.full(8640 * (stop - start), flag, "u1")
            for (start, stop), flag in zip(pieces, (1, 4), strict=True)
        ]
    )
    write_store(Path("s"), {"time": time, RESULTS: copy}, rows=1_000_000)
    found = scan()
    start, stop = pieces[1]
    assert gross_range_counts(found) == {
        (str(day), 4 if start <= 340 + number < stop else 1): 8640
        for number, day in enumerate(WINDOW.days)
    }
    assert ("time_jumps_back" in found.stores.damage[0]) == (stop > 340)


def test_late_records_are_found_in_the_middle_of_a_later_chunk():
    """It samples every other hour, so its chunks have room to hide them. They all fail."""
    hours = (MONDAY + 3600 * np.arange(0, 24 * 250, 2))[:, None] + np.arange(0, 3600, 10)
    time, rows = hours.ravel(), 500_000
    is_late = time < MONDAY + 3 * 86400
    time = np.insert(time[~is_late], rows + rows // 2, time[is_late])
    flags = np.where(time < MONDAY + 3 * 86400, 4, 1).astype("u1")
    write_store(Path("s"), {"time": time, RESULTS: flags}, rows)
    first = scan()
    again = scan_stores({"s": "s"}, WINDOW, Settings(zarr_url="."), 2, None, first.outlines)
    assert scores(first) == scores(again) == [57.1, 100]


def test_the_chunks_before_the_window_are_only_probed():
    time = long_history(1200)
    write_store(Path("s"), {"time": time, RESULTS: np.ones(len(time), "u1")}, rows=2_000_000)
    found = scan()
    stored = sum(path.stat().st_size for path in Path("s/time").iterdir())
    assert scores(found) == [100, 100]
    assert found.stores.bytes_fetched[0] < 0.4 * stored


def torn(arrays):
    arrays[EXECUTED] = arrays[EXECUTED][:336]


def doubled(arrays):
    arrays.update({name: np.concatenate([values, values]) for name, values in arrays.items()})


def nan_ends(arrays):
    arrays["time"][[0, -1]] = np.nan


def nan_within(arrays):
    arrays["time"][[200, 201, 202, 203]] = np.nan, np.inf, -np.inf, np.nan


def disorder_outside(arrays):
    arrays["time"][[10, 160, 510, 600]] = arrays["time"][[9, 150, 509, 5]]


def junk(arrays):
    arrays[EXECUTED][200:300] = "na"


@pytest.mark.parametrize(
    ("damage", "recorded", "expected"),
    [
        (lambda arrays: None, "", [75, 50]),
        (torn, "torn", [75, 50]),
        (doubled, "repeated_timestamps time_jumps_back", [75, 50]),
        (nan_ends, "", [75, 50]),
        (nan_within, "nan_timestamps", [75, 50]),
        (disorder_outside, "", [75, 50]),
        (junk, "junk_flags", [75, 50]),
    ],
)
def test_damage_is_recorded_where_it_touches_the_window(damage, recorded, expected):
    arrays = hourly()
    damage(arrays)
    write_store(Path("s"), arrays, rows=100)
    found = scan()
    assert (found.stores.damage[0], scores(found)) == (recorded, expected)


def test_another_tests_fail_does_not_count_and_its_missing_flag_hides_none():
    time = MONDAY + np.arange(4.0)
    write_store(
        Path("s"),
        {
            "time": time,
            EXECUTED: np.array(["14", "49", "11", "99"]),
            RESULTS: np.array([4, 9, 1, 9], "u1"),
        },
        10,
    )
    row = score_weeks(sum_flag_weeks(scan().flags)).iloc[0]
    assert (row.pct_science, row.pct_climatology) == (66.7, 50)


def test_an_odd_store_is_unobserved_and_spares_the_others():
    write_store(Path("a"), hourly() | {"time": np.full(672, "noon")}, 100)
    write_store(
        Path("b"),
        {name: hourly()[name] for name in ("time", EXECUTED)},
        100,
        {EXECUTED: {"tests_executed": ""}},
    )
    write_store(Path("c"), hourly(), 100, {EXECUTED: {"tests_executed": TESTS.replace(",", "")}})
    assert scan("a", "b", "c").stores.outcome.tolist() == ["unobserved", "unobserved", "read"]


def test_a_store_with_no_gross_range_test_is_not_scored():
    write_store(
        Path("a"), hourly(), 100, {EXECUTED: {"tests_executed": "spike_test, climatology_test"}}
    )
    write_store(Path("b"), {"time": hourly()["time"], "x_qc_results": hourly()[RESULTS]}, 100)
    assert scan("a", "b").stores.outcome.tolist() == ["no_qartod", "no_qartod"]


@pytest.mark.parametrize(
    ("units", "convert"),
    [
        ("days since 2026-07-13 06:00:00", lambda s: (s - MONDAY - 21600) / 86400),
        ("nanoseconds since 1970-01-01", lambda s: (s - 2208988800).astype("i8") * 10**9),
        ("hours since 2026-07-13T02:00:00+02:00", lambda s: ((s - MONDAY) // 3600).astype("i4")),
        (None, lambda s: (s - 2208988800).astype("i8").astype("M8[s]")),
    ],
)
def test_other_time_units_give_the_same_days(units, convert):
    arrays = hourly()
    write_store(
        Path("s"), arrays | {"time": convert(arrays["time"])}, 100, {"time": {"units": units}}
    )
    assert_matches_oracle(scan(), arrays)


@pytest.mark.parametrize(
    ("version", "layout"),
    [
        (3, {}),
        (3, {"compressors": BloscCodec()}),
        (3, {"shards": (200, 4)}),
        (2, {"compressors": None}),
        (2, {"order": "F"}),
        (2, {"chunks": (100, 2)}),
        (2, {"chunk_key_encoding": {"name": "v2", "separator": "/"}}),
    ],
)
@pytest.mark.parametrize("consolidated", [True, False])
def test_other_layouts_give_the_same_counts(version, layout, consolidated):
    arrays = hourly()
    arrays |= {
        name: np.stack([np.roll(arrays[name], n) for n in range(3)], 1)
        for name in (EXECUTED, RESULTS)
    }
    arrays[EXECUTED][::7, 1] = "n"
    group = zarr.open_group("s", mode="w", zarr_format=version)
    for name, values in arrays.items():
        options = {
            key: value[: values.ndim] if isinstance(value, tuple) else value
            for key, value in ({"chunks": (100, 4)} | layout).items()
        }
        attributes = {"units": "seconds since 1900-01-01", "tests_executed": TESTS}
        group.create_array(name, data=values, attributes=attributes, **options)
    if consolidated:
        zarr.consolidate_metadata("s")
    assert_matches_oracle(scan(), arrays)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        (f"{EXECUTED}/2", lambda data: data[:-5], f"chunk {EXECUTED}/2 is corrupt"),
        (f"{EXECUTED}/2", lambda data: b"", "is corrupt"),
        ("time/2", lambda data: b"", "is corrupt"),
        ("time/2", lambda data: b"<html>Oops</html>" * 9, "chunk time/2 is corrupt"),
        ("time/2", lambda data: data[:20] + b"\xff" * (len(data) - 20), "chunk time/2 is corrupt"),
        (".zmetadata", lambda data: data[:50], "metadata are corrupt"),
        (
            ".zmetadata",
            lambda data: data.replace(b"seconds since", b"ticks since"),
            "which is unknown",
        ),
        (".zmetadata", lambda data: data.replace(b"100", b"120"), "is corrupt"),
    ],
)
def test_a_store_that_cannot_be_read_is_unobserved_and_spares_the_others(name, spoil, cause):
    for store in "ab":
        write_store(Path(store), hourly(), 100)
    Path("a", name).write_bytes(spoil(Path("a", name).read_bytes()))
    found = scan("a", "b", "gone")
    assert found.stores.outcome.tolist() == ["unobserved", "read", "unobserved"]
    assert cause in found.stores.cause[0]
    assert set(found.flags.refDes) == {"b"}


def test_an_aggregate_chunk_that_is_gone_costs_only_the_week_that_needed_it():
    arrays = hourly()
    arrays[EXECUTED][168 + 200] = "n"
    write_store(Path("s"), arrays, {"time": 1000, EXECUTED: 1000, RESULTS: 500})
    Path("s", RESULTS, "0").unlink()
    assert scan().lost == {("s", f"{RESULTS}/0"): ["2026-07-27"]}


@pytest.mark.parametrize("metadata_too", [True, False])
def test_a_store_that_is_rebuilt_during_the_scan_is_unobserved(monkeypatch, metadata_too):
    for store in "ab":
        write_store(Path(store), hourly(), 1000)
    write_store(Path("new"), hourly() | {EXECUTED: np.full(672, "11")}, 1000)

    def tally_then_rebuild(survey, *arguments):
        tally = tally_module.tally_chunk(survey, *arguments)
        if survey.objects.store == "a":
            part = "" if metadata_too else EXECUTED
            shutil.copytree(Path("new", part), Path("a", part), dirs_exist_ok=True)
        return tally

    monkeypatch.setattr(scan_module, "tally_chunk", tally_then_rebuild)
    assert scan("a", "b").stores.cause.tolist() == ["the store changed while it was being read", ""]


def test_a_big_chunk_runs_alone_and_one_past_the_limit_is_refused(monkeypatch):
    for store in "abc":
        write_store(Path(store), hourly(), 100)
    metadata = json.loads(Path("c/.zmetadata").read_text())
    metadata["metadata"][f"{EXECUTED}/.zarray"] |= {"chunks": [2**33], "compressor": None}
    Path("c/.zmetadata").write_text(json.dumps(metadata))
    only_one, count = threading.Lock(), tally_module.FlagReader.read

    def tally_alone(*arguments):
        assert only_one.acquire(blocking=False)
        try:
            clock.sleep(0.01)
            return count(*arguments)
        finally:
            only_one.release()

    monkeypatch.setattr(origin, "ALONE_BYTES", 1000)
    monkeypatch.setattr(tally_module.FlagReader, "read", tally_alone)
    assert scan("a", "b", "c").stores.cause.tolist() == [
        "",
        "",
        "a chunk needs more than the limit of 8 GiB",
    ]
