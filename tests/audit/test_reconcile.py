import gzip
import json
from pathlib import Path

import pytest

from kpibook.audit.checks import run_checks
from kpibook.errors import UserError
from kpibook.model.tables import CHECKS
from kpibook.record.report import Report
from kpibook.runner.evidence import require_reconciled
from support.observatory import CTD, DATE
from support.reports import read, vouch_for

REPORT = Path("results", DATE)


def test_a_sound_report_passes_every_check_with_the_counts_known_by_hand(drawn):
    checks = read(REPORT / "checks.csv").set_index(["check", "refDes"])
    assert set(checks.status) == {"passed"}
    assert checks.left[
        [("files", CTD), ("listings", CTD), ("records", CTD), ("cells", "ALL")]
    ].tolist() == ["34", "4", "420", "27"]
    metrics = json.loads((REPORT / "metrics.json").read_text())
    assert metrics["provenance"]["synthetic_data"] is True
    assert metrics["counts"]["listings"] == {"absent": 1, "read": 29}


@pytest.mark.parametrize(
    ("name", "old", "new", "failed"),
    [
        ("file_outcomes.csv", b",20,14,", b",20,13,", {"files"}),
        ("capture/archive/listings.csv.gz", b"2026/08/,read", b"2026/08/,lost", {"listings"}),
        ("daily_delivery.csv", b"2026-07-22,1", b"2026-07-21,1", {"days"}),
        ("weekly_delivery.csv", b",6291456", b",6291457", {"weeks"}),
        ("capture/zarr/records.csv.gz", b",10,0", b",10,1", {"records"}),
        (
            "capture/zarr/records.csv.gz",
            b",10,0\r\n",
            f",10,0\r\n{CTD},2026-07-13,3,0\r\n".encode(),
            {"records"},
        ),
        ("weekly_flags.csv", b",63,0,0,7", b",64,0,0,6", {"flags"}),
        ("cells.csv", b",no_store,", b",because,", {"cells"}),
        ("cells.csv", b"85.7,measured", b"85.8,measured", {"values"}),
        ("kpi_pivot_technical.csv", b",86,", b",87,", {"pivots"}),
        ("kpi_pivot_technical.csv", b",95,", b",96,", {"means"}),
    ],
)
def test_each_check_can_fail_and_that_stops_the_seal(scored, name, old, new, failed):
    path = REPORT / name
    unpack, pack = (gzip.decompress, gzip.compress) if path.suffix == ".gz" else (bytes, bytes)
    path.write_bytes(pack(unpack(path.read_bytes()).replace(old, new, 1)))
    if path.suffix == ".gz":  # As if the reader had written it so.
        vouch_for(path)
    # Snakemake would mend an edited capture's tables, so the edit is checked where it lies.
    checks = run_checks(Report(REPORT))
    assert set(checks.check[checks.status == "failed"]) == failed
    (REPORT / "checks.csv").write_bytes(CHECKS.encode(checks))
    with pytest.raises(UserError, match="does not reconcile, so it was not sealed"):
        require_reconciled(Report(REPORT))
