"""Torn stores, missing chunks, and arrays that C2 does not need."""

import json
from pathlib import Path

import numpy as np
import pytest
import zarr
from hypothesis import given
from hypothesis import strategies as st

from kpibook.extras.demo.stores import join_digits, write_store
from kpibook.scoring.science import score_weeks, sum_flag_weeks
from support.sampling import examples
from support.scans import EXECUTED, RESULTS, WINDOW, hourly, scan, scores

FIRST, SECOND = WINDOW.weeks


def tear(values):
    """A day went missing in a crash, and the appends after it went on the end."""
    return np.delete(values, np.s_[100:124], axis=0)


def lost_weeks(found):
    return sorted({week for weeks in found.lost.values() for week in weeks})


@pytest.mark.parametrize(
    ("torn", "without"),
    [([EXECUTED, RESULTS], None), (["time"], None), ([EXECUTED], RESULTS), ([RESULTS], EXECUTED)],
)
def test_a_store_with_no_flags_that_line_up_is_unobserved(torn, without):
    arrays = {name: tear(values) if name in torn else values for name, values in hourly().items()}
    write_store(
        Path("s"), {name: values for name, values in arrays.items() if name != without}, 100
    )
    (store,) = scan().stores.itertuples()
    assert (store.outcome, store.mend) == ("unobserved", "tell_keepers")
    assert store.cause.startswith("the store is torn: x_qartod_")


@pytest.mark.parametrize("name", [EXECUTED, RESULTS])
@pytest.mark.parametrize("spoil", [tear, lambda values: np.stack([values[::-1]] * 3, axis=1)])
def test_the_sound_one_of_the_two_flag_arrays_gives_the_score(name, spoil):
    arrays = hourly() | {"x": np.zeros(672)}
    write_store(Path("s"), arrays | {name: spoil(arrays[name])}, 100)
    found = scan()
    assert (scores(found), found.stores.damage[0]) == ([75, 50], "torn")


def test_torn_results_sink_a_store_whose_digits_need_them():
    arrays = hourly()
    arrays[EXECUTED][200] = "na"
    write_store(Path("s"), arrays | {RESULTS: tear(arrays[RESULTS])}, 100)
    assert "torn: x_qartod_results has 648 records and time has 672" in scan().stores.cause[0]


@pytest.mark.parametrize(
    ("missing", "weeks"),
    [
        ([f"{EXECUTED}/1"], [FIRST]),
        ([f"{EXECUTED}/2", f"{RESULTS}/2"], [SECOND]),
        (["time/1"], [FIRST]),
        (["time/2"], [SECOND]),
        (["time/2", "time/3"], [SECOND]),
        (["time/0", "time/1"], [FIRST]),
        ([f"{EXECUTED}/{n}" for n in range(4)], [FIRST, SECOND]),
        (["time/0", "time/3", f"{EXECUTED}/3", f"{RESULTS}/1"], []),
    ],
)
def test_a_missing_chunk_costs_the_weeks_that_need_it(missing, weeks):
    write_store(Path("s"), hourly(), rows=168)
    for key in missing:
        Path("s", key).unlink()
    found = scan()
    assert (lost_weeks(found), found.stores.damage[0]) == (weeks, "missing_chunks" * bool(weeks))


@pytest.mark.parametrize(("number", "outcome"), [(0, "read"), (1, "unobserved"), (3, "unobserved")])
def test_a_corrupt_time_chunk_matters_only_from_the_window_on(number, outcome):
    write_store(Path("s"), hourly(), rows=168)
    Path(f"s/time/{number}").write_bytes(b"spoilt")
    assert scan().stores.outcome[0] == outcome


@examples(25, 60)
@given(st.integers(20, 300), st.integers(20, 300), st.booleans(), st.randoms(use_true_random=False))
def test_whatever_chunks_go_missing_a_week_is_right_or_known_to_be_lost(
    tmp_path_factory, time_rows, flag_rows, is_doubled, chance
):
    folder = tmp_path_factory.mktemp("stores")
    arrays = {name: np.tile(values, 1 + is_doubled) for name, values in hourly().items()}
    rows = {"time": time_rows, EXECUTED: flag_rows, RESULTS: flag_rows}
    write_store(folder / "s", arrays, rows)
    # Without its first chunk, a variable could pass for one that was added late.
    chunks = sorted(path for path in folder.glob("s/*/[0-9]*") if path.name != "0")
    for path in chance.sample(chunks, chance.randint(1, 3)):
        path.unlink()
    found = scan(url=folder)
    weekly = sum_flag_weeks(found.flags).query("test == 'gross_range_test'").set_index("week")
    for week, fails in ((FIRST, 42), (SECOND, 84)):
        if week not in lost_weeks(found):
            assert (weekly.flag_1[week], weekly.flag_4[week]) == (168 - fails, fails)


def add_late(rows):
    """A second parameter, all failing, that starts with the window's second week."""
    flags = np.where(np.arange(672) >= 336, 4, 0).astype("u1")
    late = {"y_qartod_results": flags, "y_qartod_executed": np.where(flags, "41", "")}
    write_store(
        Path("s"), hourly() | late, dict.fromkeys(hourly(), 100) | dict.fromkeys(late, rows)
    )
    for name in late:
        for number in range(336 // rows):
            Path("s", name, str(number)).unlink()


def test_a_variable_that_was_added_late_is_no_damage():
    add_late(rows=100)
    found = scan()
    assert (scores(found), found.lost, found.stores.damage[0]) == ([75, 25], {}, "")


def test_leading_chunks_of_another_length_than_times_were_lost():
    add_late(rows=168)
    assert lost_weeks(scan()) == [FIRST]


def test_a_chunk_that_holds_only_some_bins_is_missed_too():
    write_store(Path("s"), {"time": hourly()["time"]}, 168)
    flags = np.stack([hourly()[RESULTS]] * 4, axis=1)
    zarr.open_group("s", use_consolidated=False).create_array(RESULTS, data=flags, chunks=(168, 2))
    zarr.consolidate_metadata("s")
    Path("s", RESULTS, "2.1").unlink()
    assert scan().lost == {("s", f"{RESULTS}/2.0"): [SECOND]}


def test_a_four_in_another_tests_place_is_damage_unless_gross_range_fails_too():
    gross = hourly()[RESULTS]
    for store, digits in {"a": (gross, gross), "b": (np.ones_like(gross), gross)}.items():
        write_store(Path(store), hourly() | {EXECUTED: join_digits(*digits)}, 100)
    found = scan("a", "b")
    assert found.stores.damage.tolist() == ["", "stray_fails"]
    assert score_weeks(sum_flag_weeks(found.flags)).pct_science.tolist() == [75, 50, 100, 100]


@pytest.mark.parametrize(
    ("listed", "outcome"),
    [
        ("qartod_gross_range_test, qartod_climatology_test", "read"),
        ("GrossRangeTest|ClimatologyTest", "read"),
        ("climatology gross_range", "unobserved"),
    ],
)
def test_gross_range_under_another_spelling_is_never_a_quiet_blank(listed, outcome):
    write_store(Path("s"), hourly(), 100, {EXECUTED: {"tests_executed": listed}})
    found = scan()
    assert (found.stores.outcome[0], scores(found)) == (outcome, [75, 50] * (outcome == "read"))


SOUND = {
    "chunks": [100],
    "compressor": None,
    "dtype": "|u1",
    "fill_value": None,
    "filters": None,
    "order": "C",
    "shape": [672],
    "zarr_format": 2,
}
CLIMATE = {"tests_executed": "climatology_test"}


@pytest.mark.parametrize("is_consolidated", [True, False])
@pytest.mark.parametrize(
    ("name", "document", "attributes"),
    [
        ("notes", SOUND | {"dtype": "|O", "fill_value": 0, "filters": [{"id": "pickle"}]}, {}),
        ("notes", SOUND | {"compressor": {"id": "unheard-of"}}, {}),
        ("notes", ["no", "metadata"], "no attributes"),
        ("x", SOUND | {"shape": [5]}, {}),
        ("y_qartod_executed", SOUND | {"shape": [5], "chunks": [2**40]}, CLIMATE),
        ("y_qartod_executed", SOUND | {"dtype": "?!"}, CLIMATE),
        ("depth_qartod_results", SOUND | {"shape": [20]}, {"_ARRAY_DIMENSIONS": ["bin"]}),
        (RESULTS, SOUND | {"dtype": "?!"}, {}),
        (RESULTS, SOUND | {"chunks": [0]}, {}),
        ("notes", SOUND | {"shape": [float("inf")]}, {}),
        (RESULTS, SOUND | {"chunks": [2**40]}, {}),
    ],
)
def test_an_array_that_c2_does_not_need_never_matters(name, document, attributes, is_consolidated):
    write_store(Path("s"), hourly(), 100)
    added = {f"{name}/.zarray": document, f"{name}/.zattrs": attributes}
    whole = json.loads(Path("s/.zmetadata").read_text())
    whole["metadata"] |= added
    Path("s", name).mkdir(exist_ok=True)
    for key, value in (added | {".zmetadata": whole, f"{name}/2": "corrupt"}).items():
        Path("s", key).write_text(json.dumps(value))
    if not is_consolidated:
        Path("s/.zmetadata").unlink()
    found = scan()
    assert (scores(found), found.lost, found.stores.damage[0]) == ([75, 50], {}, "")


def test_flags_whose_own_metadata_are_gone_do_not_drop_out_of_the_mean():
    write_store(Path("s"), hourly() | {"y_qartod_results": np.full(672, 4, "u1")}, 100)
    for key in (".zmetadata", "y_qartod_results/.zarray"):
        Path("s", key).unlink()
    assert scan().stores.cause[0] == "the metadata of y_qartod_results cannot be read"
