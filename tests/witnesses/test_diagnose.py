import shutil
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st
from ioos_qc.qartod import gross_range_test
from PIL import Image

from kpibook.api import open_report
from kpibook.config.settings import load_settings
from kpibook.errors import UserError
from kpibook.extras.demo.archive import Archive, serve
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.extras.demo.witnesses import format_limits
from kpibook.extras.diagnose.limits import parse_trial
from kpibook.sources.limits import fetch_limits
from support.observatory import CTD, DAYS, write_config
from support.quick import make
from support.scans import write_real_record
from support.witnesses import HANG

PCO2 = "RS01SBPS-SF01A-4F-PCO2WA101"
STORE = f"{PCO2}-streamed-pco2w_a_sami_data_record"
TABLE = "ctdpf_qartod_gross_range_test_values.csv"


@pytest.fixture
def real(built_once, rca, copy_here):
    """A report of July 2025 on the real record, annotations and limits. Its archive is empty."""

    def build(folder):
        write_real_record(rca, folder / "zarr" / STORE)
        shutil.copytree(
            rca / "annotations", folder / "zarr/annotations", copy_function=shutil.copyfile
        )
        write_config(folder)
        (folder / "catalog.csv").write_text(f"refDes,zarrFile\n{PCO2},{STORE}\n")
        (folder / "config/original_expected.csv").write_text(
            f"refDes,original_p95_weekly_bytes\n{PCO2},0"
        )
        archive = Archive()
        archive.add("RS01SBPS/SF01A/PCO2WA101/2025", None)
        with serve(archive) as url, chdir(folder):
            lines = ["sites: catalog.csv", "zarr_url: zarr", f"archive_url: {url}"]
            lines.append(f"qc_lookup_url: {rca / 'qc-lookup'}")
            Path("config/config.yaml").write_text("\n".join(lines))
            make("2025-07-28", "index.html", start="2025-06-30")

    copy_here(built_once("pco2", build))


@pytest.mark.long
def test_the_published_limits_give_every_real_failure(real):
    found = open_report().instrument("PCO2").diagnose("2014-10-06", "2025-08-04")
    by_side = found.failures.groupby(found.failures.kind.str[5:])["count"].sum()
    assert by_side.to_dict() == {"above": 23_641, "below": 84}
    assert found.weeks.store.equals(found.weeks.published)
    week = found.failures[found.failures.week == "2022-09-19"].set_index("kind")
    # 113 to 172 are near the limit of 200. 37 to 99 are not, wide though the limits are apart.
    assert week["count"].to_dict() == {"just_below": 4, "wild_below": 6}


def test_a_real_week_fails_just_past_its_limit_and_cites_the_profilers_trip(real, kpibook):
    printed = kpibook("diagnose", "pco2", "--week", "2025-07-21", "--limits", ":1200")
    assert "pco2_seawater (uatm): published limits 200 to 1000; trying 200 to 1200" in printed
    assert "55 just above the upper limit: 1007 to 1184" in printed
    assert ["2025-07-21", "63.3", "63.3", "63.3", "100.0"] in map(str.split, printed.splitlines())
    assert len(Image.open(f"investigations/{PCO2}-2025-07-21.png").getcolors()) > 3

    trip = "The 01A profiler at Slope Base tripped on 18 July"
    science = kpibook("explain", "pco2", "2025-07-21").partition("C2 Science")[2].partition("C3")[0]
    assert f"6399, 2025-07-18 18:23 to 2025-07-22 21:07 UTC, on the whole node: {trip}" in science
    assert trip in Path("results/2025-07-28/index.html").read_text()


def test_the_real_tables_give_limits_by_bin_and_under_other_names(rca):
    def fetch(refdes, stream):
        chosen = load_settings({"qc_lookup_url": str(rca / "qc-lookup")})
        return fetch_limits(chosen, refdes, f"{refdes}-streamed-{stream}")

    assert str(fetch("RS01SBPS-SF01A-3C-PARADA101", "parad_sa_sample")["par"]) == "0 to 5000"
    [limits] = fetch("CE01ISSM-RID16-08-SPKIRB000", "spkir_abj_dcl_instrument").values()
    assert limits.high.tolist() == [300] * 7
    assert fetch("RS01SBPS-SF01A-3C-PARADA999", "parad_sa_sample") == {}


def publish(span, name="temp"):
    Path("limits").mkdir(exist_ok=True)
    Path("limits", TABLE).write_bytes(format_limits([(CTD, name, span)]))


def write(time, values, flags, rows=100):
    arrays = {"time": time, "temp": values, "temp_qartod_results": flags}
    arrays["temp_qartod_executed"] = join_digits(flags, np.ones_like(flags))
    write_store(Path("zarr/ctd"), arrays, rows=rows)


@pytest.fixture
def sensor(scored, site):
    site.configure(qc_lookup_url="limits")
    return open_report().instrument("CTD")


def test_each_kind_of_failure_is_told_apart(sensor):
    values = np.array([5, 11, -0.2, 500, -40, -9_999_999, np.nan, 1e36, 9, 10, 5.0])
    flags = np.array([1] + [4] * 9 + [9], "u1")
    write(seconds(DAYS[10]) + np.arange(11.0), values, flags)
    publish([0, 10], "t")
    found = sensor.diagnose()
    assert dict(zip(found.failures.kind, found.failures["count"], strict=True)) == {
        **dict.fromkeys(["just_above", "just_below", "wild_above", "wild_below"], 1),
        "fill": 3,
        "inside": 2,
    }
    # NaN is missing by the test, which leaves 3 that pass of 9.
    assert found.weeks.iloc[0].tolist() == ["2026-07-20", 100, 10, 33.3]
    for words in ("under the name t", "on 2026-07-16", "the store awaits reprocessing"):
        assert words in str(found)
    assert found.plot().axes[0].get_ylim()[1] < 25
    write(seconds(DAYS[10]) + np.arange(3.0), np.array([2e9, 2.1e9, 2.2e9]), flags[1:4])
    assert sensor.diagnose().plot().axes[0].get_ylim() == pytest.approx((2e9, 2.2e9), rel=0.01)


def test_tried_limits_score_as_ioos_qc_flags_whatever_the_stores_order(sensor, monkeypatch):
    monkeypatch.setattr("kpibook.sources.zarr.columns.WHOLE_CHUNK_BYTES", 2000)

    @settings(max_examples=12)
    @given(st.integers(0, 2**32), st.sampled_from([1, 3]), st.sampled_from("fdh"), st.booleans())
    def check(seed, bins, kind, is_doubled):
        random = np.random.default_rng(seed)
        time = np.sort(random.uniform(seconds(DAYS[3]), seconds(DAYS[-1]), 400).round(-2))
        time = np.concatenate([time, time[150:]]) if is_doubled else time
        values = random.integers(-20, 40, (len(time), bins)).astype(kind)
        if kind != "h":
            values[random.random(values.shape) < 0.1] = np.nan
        spans = [[0, 20 + number] for number in range(bins)]
        stored = np.array(
            [gross_range_test(column, span) for column, span in zip(values.T, spans, strict=True)]
        ).T
        write(
            time, *(array if bins > 1 else array[:, 0] for array in (values, stored.astype("u1")))
        )
        publish(spans)
        found = sensor.diagnose(limits=(-5, 30))

        whole = (
            xr.open_zarr("zarr/ctd", chunks=None)
            .drop_duplicates("time", keep="last")
            .sortby("time")
        )
        window = whole.sel(time=slice("2026-07-13", "2026-08-02"))
        flags = np.array(gross_range_test(window.temp.values, (-5, 30))).reshape(-1, bins)
        counts = pd.DataFrame(
            {"good": (flags == 1).sum(1), "all": (flags != 9).sum(1)}, window.time
        )
        weekly = counts.resample("W-SUN").sum()
        assert found.weeks.tried.tolist() == [
            round(100 * a / b, 1) for a, b in weekly.values.tolist()
        ]
        assert found.weeks.store.equals(found.weeks.published)
        fails = (window.temp_qartod_results.values == 4).reshape(-1, bins).sum(0)
        assert found.examined[0].by_bin[1].tolist() == fails.tolist()

    check()


@pytest.mark.parametrize(
    ("reply", "words"),
    [
        (500, "HTTP 500"),
        (HANG, "timed out"),
        (b"<html>", "not a table of limits"),
        (format_limits([(CTD, "temp", "wide")]), "line 2 of its table cannot be read"),
    ],
)
def test_without_limits_it_still_gives_the_values(sensor, site, service, reply, words):
    service.replies[f"/ctdpf/{TABLE}"] = reply
    site.configure(qc_lookup_url=service.url, timeout_seconds=0.1 if reply == HANG else 5)
    found = sensor.diagnose(limits={"TEMP": (0, 100)})
    assert words in str(found)
    assert "7 with no limit to compare: 99" in str(found)
    assert found.weeks.tried.tolist() == [100, 100, 100]
    assert "published" not in found.weeks


def test_a_slip_is_one_message(sensor, kpibook):
    publish([0, 10])
    for arguments, words in {
        "CTD --limits 12": "is not a pair of limits",
        "CTD --limits 20:": "must be under its upper limit",
        "CTD --limits salt=0:1": "does not flag 'salt'",
        "CTD --start 2026-09-01": "is after the last",
        "CTD --out kpi.csv": "not named as one",
        "CAM": "names no zarr store",
    }.items():
        assert words in kpibook("diagnose", *arguments.split(), status=1)
    Path("zarr/ctd/temp/2").unlink()
    with pytest.raises(UserError, match="chunk temp/2 is missing"):
        sensor.diagnose()


@pytest.mark.parametrize("text", ["-5:1e3", "-5,1000", " -5 to 1000.0 "])
def test_limits_may_be_typed_in_several_ways(text):
    assert parse_trial(f"par = {text}") == ("par", (-5, 1000))
