"""A store that OOI's rebuild is being copied over."""

import os
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
import zarr

from kpibook.extras.demo.stores import write_store
from kpibook.files import list_files
from support.scans import MONDAY, scan, scores

DAY = 86400


def write(path, hours, flags, declared_hour, age=0):
    """The window is hours 0 to 335. The flags fail in its second week."""
    arrays = {
        "time": MONDAY + 3600.0 * hours,
        flags: np.where(hours // 168 == 1, 4, 1).astype("u1"),
    }
    write_store(Path(path), arrays, 168)
    if declared_hour is not None:
        end = np.datetime64(datetime(2026, 7, 13) + timedelta(hours=int(declared_hour)), "ns")
        zarr.open_group(path, use_consolidated=False).attrs["time_coverage_end"] = str(end)
        zarr.consolidate_metadata(path)
    date_files(list_files(Path(path)).values(), age)


def date_files(paths, age):
    now = time.time()
    for path in paths:
        os.utime(path, (now - age, now - age))


@pytest.mark.parametrize("flags", ["a_qartod_results", "water_qartod_results"])
@pytest.mark.parametrize("declared_hour", [None, 100, 503], ids=["absent", "stale", "right"])
def test_at_every_step_of_the_copy_the_scores_are_right_or_the_store_is_unobserved(
    flags, declared_hour
):
    """The rebuild has a further week at its start, so each of its rows is a week from the old."""
    write("s", np.arange(0, 504), flags, 503, age=DAY)
    write("rebuild", np.arange(-168, 504), flags, declared_hour)
    refused = 0
    for step, (key, path) in enumerate(list_files(Path("rebuild")).items()):
        date_files([shutil.copy(path, Path("s", key))], 100 - step)
        found = scan()
        if found.stores.outcome[0] == "read":
            assert scores(found) == [100, 0]
        else:
            refused += 1
            assert found.stores.cause[0].startswith("a rebuild is being copied over the store")
            assert found.stores.mend[0] == "rerun"
    assert refused
    write("s", np.arange(-168, 504), flags, 503)
    assert scores(scan()) == [100, 0]


def test_a_mirror_that_was_written_in_another_order_is_read():
    write("s", np.arange(0, 504), "a_qartod_results", 503, age=DAY)
    date_files([Path("s/.zmetadata")], 100)
    date_files([Path("s/a_qartod_results/1"), Path("s/time/1")], 50)
    assert scores(scan()) == [100, 0]


@pytest.mark.parametrize(("age", "expected"), [(DAY, []), (3 * DAY, [100, 0])])
def test_an_attribute_that_a_crash_left_behind_does_not_refuse_a_store_for_good(age, expected):
    write("s", np.arange(0, 504), "a_qartod_results", 479, age)
    assert scores(scan()) == expected
