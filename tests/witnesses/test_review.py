"""C2 as reviewed: the official score beside what OOI's staff noted of the same data."""

import json
import shutil
from datetime import datetime
from pathlib import Path

import numpy as np

from kpibook.api import open_history
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from kpibook.files import write_atomic
from kpibook.model.tables import ANNOTATIONS, FLAGS
from kpibook.model.workspace import Workspace
from kpibook.record.history import History
from kpibook.scoring.review import review_cells, review_headline
from kpibook.sources import ANNOTATOR
from support.forger import edit, recompute_checksums
from support.observatory import CAMERA, CTD, DATE, DAYS
from support.quick import build
from support.reports import cells, read
from support.rules import hear, reconcile
from support.witnesses import ask


def annotate(*notes, refdes=CTD):
    """Each note has a start, an end, a flag and its parameters."""

    def count_milliseconds(time):
        return time and datetime.fromisoformat(f"2026-{time}:00Z").timestamp() * 1000

    entries = [
        {"id": number, "beginDT": count_milliseconds(start), "endDT": count_milliseconds(end)}
        | {"qcFlag": flag, "parameters": parameters, "annotation": "Synthetic."}
        for number, (start, end, flag, parameters) in enumerate(notes, 1)
    ]
    write_atomic(Path(f"zarr/annotations/{refdes}.json"), json.dumps(entries).encode())


def list_reviewed(folder):
    return read(folder / "review.csv").drop(columns=["refDes", "week"]).to_numpy().tolist()


def test_a_review_is_a_range_that_is_sealed_replayed_and_carried_into_periods(site, kpibook):
    annotate(
        ("07-13T12", "07-15T00", "fail", []),
        ("07-14T00", "07-16T12", "suspect", [13]),  # Its first day is not taken out twice.
        ("07-20T00", "07-27T00", "not_operational", []),
        ("07-27T00", None, "suspect", []),
    )
    printed, packet = kpibook("run"), build()
    expected = [
        ["100.0", "57.1", "78.6", "1 2"],  # 4 and 5.5 days of 7 are left.
        ["100.0", "100.0", "100.0", ""],
        ["90.0", "0.0", "0.0", "4"],
    ]
    assert list_reviewed(packet / "data") == expected
    assert cells(CTD, "science") == [100, 100, 90]
    assert "C2 is between 52.3% and 59.7%," in printed
    assert "doubted data in 2 of those weeks" in Path(f"results/instruments/{CTD}.html").read_text()
    [alert] = read(packet / "data/alerts.csv").query("rule == 'missed_by_qartod'").itertuples()
    assert (alert.first_week, alert.weeks, alert.open) == (DATE, "1", "true")
    assert open_history().review.reviewed_low.tolist() == [57.1, 100, 0]
    told = " ".join(open_history().instrument(CTD).list_findings())
    assert f"C2 is 90% in the week to {DATE}, under notes on the whole" in told

    july = build("2026-07")
    assert list_reviewed(july / "data") == expected[:2]
    kpibook("verify", july)
    edit((bag := Path(shutil.copytree(packet, "bag"))) / "data/review.csv", b"57.1", b"97.1")
    recompute_checksums(bag)
    assert "data/review.csv:2 has" in kpibook("verify", bag, status=1)


def test_a_day_counts_by_its_flags_and_each_parameter_counts_alike(site):
    """13 July has 40 records, and each other day has 10. Salinity always fails."""
    times = [seconds(day) + n for day in DAYS for n in range(40 if day == DAYS[7] else 10)]
    passes, fails = (np.full(len(times), flag, "u1") for flag in (1, 4))
    arrays = {"time": np.array(times)}
    for name, flags in {"temp": passes, "salt": fails}.items():
        arrays |= {name: np.ones(len(times)), f"{name}_qartod_executed": join_digits(flags, passes)}
    shutil.rmtree("zarr/ctd")
    write_store(Path("zarr/ctd"), arrays, rows=100)
    annotate(("07-13T00", "07-14T00", "fail", []))
    hear()
    folder = reconcile()
    assert list_reviewed(folder)[0] == ["50.0", "30.0", "30.0", "1"]
    assert "missed_by_qartod" not in set(read(folder / "alerts.csv").rule)


def test_an_instrument_whose_notes_were_not_read_is_unknown_and_one_with_none_is_not(site):
    annotate(refdes=CAMERA)
    hear()
    folder = reconcile()
    assert list_reviewed(folder)[0] == ["100.0", "", "", ""]
    assert json.loads((folder / "metrics.json").read_text())["as_reviewed"] is None
    revision = json.loads((folder / "report.json").read_text())["revision"]

    annotate()
    hear(refresh=True, may_read=["annotations"])
    assert list_reviewed(reconcile())[0] == ["100.0", "100.0", "100.0", ""]
    assert json.loads((folder / "report.json").read_text())["revision"] != revision

    Path(f"zarr/annotations/{CTD}.json").write_text("<html>")
    hear(refresh=True, may_read=["annotations"])  # What was read before stands.
    assert list_reviewed(reconcile())[0] == ["100.0", "100.0", "100.0", ""]


def test_the_real_ph_sensor_passes_qartod_for_months_under_a_note_that_says_to_avoid_it(
    imported, rca
):
    shutil.copytree(rca / "annotations-2026", "zarr/annotations", copy_function=shutil.copyfile)
    record = History(Workspace(imported / "results"))
    answer = ask(ANNOTATOR, record.instruments, record.weeks, zarr_url="zarr")
    notes = ANNOTATIONS.frame(answer.rows)
    review = review_cells(record.cells, notes, answer.instruments, FLAGS.frame)

    sensor = review[review.refDes.str.endswith("PHSENA101")]
    assert (len(sensor), set(sensor.annotations)) == (44, {"6543"})
    assert (sensor.value.min() >= 95, sensor.reviewed_high.max()) == (True, 0)
    oxygen = review[review.refDes.str.endswith("CTDPFA302")]  # Its notes are on some parameters.
    assert (oxygen.reviewed_low.max(), oxygen.reviewed_high.equals(oxygen.value)) == (0, True)
    files = {path.stem for path in (rca / "annotations-2026").iterdir()}
    assert review_headline(review)["unknown"] == (~review.refDes.isin(files)).sum() > 0
