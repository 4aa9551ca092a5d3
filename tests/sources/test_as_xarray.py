"""Reading zarr directly gives what `xr.open_zarr` gives, however xarray wrote the store."""

from datetime import date
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from hypothesis import given
from hypothesis import strategies as st

from kpibook.errors import UserError
from kpibook.extras.demo.stores import TESTS, UNITS, write_store
from kpibook.extras.diagnose.measurements import read_measurements
from kpibook.sources.zarr.origin import Origin
from support.sampling import examples
from support.scans import (
    EXECUTED,
    MONDAY,
    RESULTS,
    assert_matches_oracle,
    hourly,
    scan,
    write_real_record,
)

FIRST, LAST = date(2026, 7, 13), date(2026, 7, 26)
VALUES = [
    {},
    {"_FillValue": -9999999.0},
    {"dtype": "f4", "missing_value": -1.0, "_FillValue": None},
    {"dtype": "i2", "scale_factor": 0.01, "_FillValue": -9999},
    {"dtype": "u1", "scale_factor": 0.25, "add_offset": 4.0, "_FillValue": 255},
]
FLAGS = [
    {"dtype": "u1", "_FillValue": 255},
    {"dtype": "u1", "_FillValue": 2},
    {"dtype": "f4"},
    {"dtype": "i2", "scale_factor": 0.5, "_FillValue": -1},
]
TIMES = [
    {},
    {"_FillValue": -9999999.0},
    {"dtype": "i4", "scale_factor": 600.0, "add_offset": MONDAY, "_FillValue": 0},
]


@st.composite
def stores(draw):
    """A dataset, and how to write it."""
    random, rows = np.random.default_rng(draw(st.integers(0, 10_000))), draw(st.integers(15, 70))
    axes, shape = draw(st.sampled_from([(("time",), (60,)), (("time", "bin"), (60, 3))]))
    time = MONDAY + 600.0 * np.sort(random.choice(np.arange(-500, 2500), 60, replace=False))
    digits = random.choice(np.array(["11", "13", "41", "21", "99", "n", ""]), shape)
    executed = {
        "text": (axes, digits),
        "bytes": (axes, digits.astype("S")),
        "objects": (axes, digits.astype(object)),
        "letters": ((*axes, "string2"), digits.astype("S2")[..., None].view("S1")),
    }[draw(st.sampled_from(["text", "bytes", "objects", "letters"]))]
    about = {"units": "uatm", "coordinates": "depth lat"}
    dataset = xr.Dataset(
        {
            "x": (axes, random.choice([8.25, 9.5, 31.75, np.nan], shape), about),
            EXECUTED: (*executed, {"tests_executed": TESTS}),
            RESULTS: (axes, random.choice([1, 2, 3, 4, 9, np.nan], shape)),
            "depth": ("time", random.random(60)),
            "lat": ((), 44.5),
        },
        {"time": ("time", time, {"units": UNITS})},
    )
    if "bin" in axes and draw(st.booleans()):
        dataset["bin"] = "bin", [412.0, 443.5, 490.0], {"units": "nm"}
    if draw(st.booleans()) and draw(st.booleans()):
        del dataset[RESULTS]
    choices = {"x": VALUES, RESULTS: FLAGS, "time": TIMES}
    encoding = {
        name: draw(st.sampled_from(choices.get(name, [{}])))
        | {"chunks": (rows, *variable.shape[1:])}
        for name, variable in dataset.variables.items()
        if "time" in variable.dims
    }
    options = {"zarr_format": draw(st.sampled_from([2, 3])), "write_empty_chunks": True}
    return dataset, options | {"encoding": encoding, "consolidated": draw(st.booleans())}


def write(tmp_path_factory, store):
    folder, (dataset, options) = tmp_path_factory.mktemp("stores"), store
    dataset.to_zarr(folder / "s", **options)
    return folder, {"chunks": None, "consolidated": options["consolidated"]}


@examples(30, 80)
@given(stores())
def test_the_scan_counts_the_flags_that_xarray_reads(tmp_path_factory, store):
    folder, options = write(tmp_path_factory, store)
    theirs = xr.open_zarr(folder / "s", decode_times=False, **options)
    arrays = {name: variable.values for name, variable in theirs.variables.items()}
    assert_matches_oracle(
        scan(url=folder), arrays | {EXECUTED: np.array(arrays[EXECUTED].tolist(), "U2")}
    )


@examples(30, 80)
@given(stores())
def test_measurements_are_those_that_xarray_reads(tmp_path_factory, store):
    folder, options = write(tmp_path_factory, store)
    theirs = xr.open_zarr(folder / "s", **options)
    days = theirs.time.values.astype("M8[D]")
    theirs = theirs.isel(time=(days >= np.datetime64(FIRST)) & (days <= np.datetime64(LAST)))
    ours = read_measurements(Origin(str(folder)), "s", FIRST, LAST, ["x", EXECUTED])
    for name in ("x", EXECUTED):
        xr.testing.assert_equal(ours[name], theirs[name])
    assert (ours.x.attrs, ours.x.dtype) == (theirs.x.attrs, theirs.x.dtype)
    assert ours.x_flag.dims == theirs.x.dims
    digits = np.array(theirs[EXECUTED].values.tolist(), "U1").reshape(theirs.x.shape)
    aggregate = theirs[RESULTS].fillna(0).values if RESULTS in theirs else 0
    own = np.where(np.char.isdigit(digits), digits, "0").astype(int)
    np.testing.assert_equal(ours.x_flag.values, np.where(own, own, aggregate))


def test_packed_values_are_unpacked_and_their_fill_is_nan(tmp_path):
    arrays = {"time": MONDAY + np.arange(2.0), "x": np.array([825, -9999], "i2")}
    write_store(Path("s"), arrays, 10, {"x": {"scale_factor": 0.01, "_FillValue": -9999}})
    found = read_measurements(Origin(str(tmp_path)), "s", FIRST, FIRST, ["x"])
    np.testing.assert_equal(found.x.values, [8.25, np.nan])


def test_the_real_record_has_its_known_failures(rca, tmp_path):
    write_real_record(rca, Path("s"))
    week = read_measurements(Origin(str(tmp_path)), "s", date(2025, 7, 14), date(2025, 7, 20))
    failing = week.pco2_seawater[week.pco2_seawater_flag == 4]
    assert (failing.size, int(failing.min()) > 1000, failing.units) == (55, True, "uatm")


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        ("x", "the store is torn: x has 5 records"),
        ("time/2", "time/2 is missing"),
        ("x/2", "x/2 is missing"),
        (f"{EXECUTED}/2", "executed/2 is missing"),
    ],
)
def test_measurements_that_may_be_misplaced_or_lost_are_refused(tmp_path, spoil, cause):
    write_store(Path("s"), hourly() | {"x": np.zeros(5 if spoil == "x" else 672, "i2")}, 100)
    if spoil != "x":
        Path("s", spoil).unlink()
    with pytest.raises(UserError, match=f"{cause}.*try later"):
        read_measurements(Origin(str(tmp_path)), "s", FIRST, LAST)
