"""A small store whose scores are known, and ways to judge a scan."""

from collections import Counter
from datetime import date

import numpy as np
import xarray as xr

from kpibook.config.settings import Settings
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.model.tables import FLAG_COLUMNS
from kpibook.scoring.science import score_weeks, sum_flag_weeks
from kpibook.sources.zarr.scan import scan_stores
from kpibook.weeks import Window
from support.oracle import count_gross_range

WINDOW = Window.of(["2026-07-20", "2026-07-27"])
MONDAY = seconds(date(2026, 7, 13))
EXECUTED, RESULTS = "x_qartod_executed", "x_qartod_results"


def scan(*stores, url=".", **options):
    return scan_stores(
        {name: name for name in stores or "s"}, WINDOW, Settings(zarr_url=str(url), **options), 2
    )


def gross_range_counts(found):
    counts = Counter()
    for row in found.flags[found.flags.test == "gross_range_test"].itertuples():
        for flag, column in zip([1, 2, 3, 4, 9, None], FLAG_COLUMNS, strict=True):
            counts[row.day, flag] += getattr(row, column)
    return +counts


def scores(found):
    return score_weeks(sum_flag_weeks(found.flags)).pct_science.tolist()


def hourly():
    """Four weeks round the window. A quarter of the first week fails, and half of the second."""
    hours = np.arange(-168, 504)
    gross = np.where(hours % np.where(hours < 168, 4, 2) == 0, 4, 1).astype("u1")
    return {
        "time": MONDAY + 3600.0 * hours,
        EXECUTED: join_digits(gross, np.ones_like(gross)),
        RESULTS: gross,
    }


def write_real_record(rca, path):
    """PCO2WA101's values and flags from 2014 to 2025, with their attributes, as OOI stores them."""
    with xr.open_dataset(rca / "qartod/PCO2WA101_overlayData_flag.nc", decode_cf=False) as real:
        name, tests = "pco2_seawater_qartod_executed", ("gross_range", "climatology")
        arrays = {
            key: variable.values for key, variable in real.variables.items() if name not in key
        }
        arrays[name] = join_digits(*(real[f"{name}_{test}_test"].values for test in tests))
        attrs = {
            key: {k: value for k, value in real[key].attrs.items() if isinstance(value, str)}
            for key in arrays.keys() - {name}
        }
    write_store(path, arrays, attrs=attrs)


def assert_matches_oracle(found, arrays, place=0):
    parts = (arrays.get(name) for name in ("time", EXECUTED, RESULTS))
    counts, repeats = count_gross_range(*parts, place, WINDOW.first_day, WINDOW.stop_day)
    assert found.stores.outcome.tolist() == ["read"]
    assert gross_range_counts(found) == counts
    assert +Counter(dict(zip(found.records.day, found.records.repeated, strict=True))) == repeats


def tell(found):
    """All that a scan found, without what it cost."""
    stores = found.stores.drop(columns=["bytes_fetched", "read_at"])
    return [frame.to_csv() for frame in (stores, found.records, found.flags)], found.lost
