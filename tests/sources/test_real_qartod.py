from pathlib import Path

from support.observatory import CTD
from support.quick import score
from support.reports import cells, read
from support.rules import derive
from support.scans import write_real_record
from support.servers import upload


def test_the_real_record_over_s3_gives_the_known_weeks(site, rca, s3):
    write_real_record(rca, Path("real"))
    upload(s3, "real", "ooi-data", "ctd")
    place = {"zarr_url": "s3://ooi-data", "s3_endpoint": s3.meta.endpoint_url}
    derive(start="2021-08-01", end="2025-07-27", **place)
    table = read("results/2026-08-03/cells.csv")
    weeks = table[(table.refDes == CTD) & (table.metric == "science")].set_index("week")
    assert weeks.value[["2025-07-21", "2022-09-19", "2021-08-30"]].tolist() == ["63.3", "0.0", ""]
    assert weeks.reason["2021-08-30"] == "no_data"


def test_a_store_that_s3_will_not_hand_over_is_unobserved(site, s3):
    upload(s3, "zarr/ctd", "ooi-data", "private/ctd", acl="private")
    score(zarr_url="s3://ooi-data/private", s3_endpoint=s3.meta.endpoint_url)
    assert cells(CTD, "science") == ["unobserved"] * 3
    assert "HTTP 403" in Path("results/2026-08-03/pipeline.log").read_text()
