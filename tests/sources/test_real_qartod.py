from pathlib import Path

import pytest
import xarray as xr

from kpibook.synthetic.stores import join_digits, write_store
from support.folders import CTD, cells, read, score


@pytest.fixture
def record(rca, s3):
    with xr.open_dataset(rca / "qartod/PCO2WA101_overlayData_flag.nc", decode_cf=False) as real:
        tests = (
            real[f"pco2_seawater_qartod_executed_{it}_test"].values
            for it in ("gross_range", "climatology")
        )
        arrays = {name: real[name].values for name in ("time", "pco2_seawater_qartod_results")}
        write_store(Path("real"), arrays | {"pco2_seawater_qartod_executed": join_digits(*tests)})
    s3.create_bucket(Bucket="ooi-data")
    for path in filter(Path.is_file, Path("real").rglob("*")):
        for store, acl in (("ctd", "public-read"), ("private/ctd", "private")):
            key = f"{store}/{path.relative_to('real')}"
            s3.put_object(Bucket="ooi-data", Key=key, Body=path.read_bytes(), ACL=acl)
    return {"zarr_url": "s3://ooi-data", "s3_endpoint": s3.meta.endpoint_url}


def test_the_real_record_over_s3_gives_the_known_weeks(site, record):
    score(start="2021-08-01", end="2025-07-27", **record)
    table = read("results/2026-08-03/cells.csv")
    weeks = table[(table.refDes == CTD) & (table.metric == "science")].set_index("week")
    assert weeks.value[["2025-07-21", "2022-09-19", "2021-08-30"]].tolist() == ["63.3", "0.0", ""]
    assert weeks.reason["2021-08-30"] == "no_data"


def test_a_store_that_s3_will_not_hand_over_is_unobserved(site, record):
    score(**record | {"zarr_url": "s3://ooi-data/private"})
    assert cells(CTD, "science") == ["unobserved"] * 3
    assert "HTTP 403" in Path("results/2026-08-03/pipeline.log").read_text()
