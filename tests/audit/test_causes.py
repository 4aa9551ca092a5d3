"""The causes that OOI's annotations suggest, on the real year."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from kpibook.incidents.causes import list_sentences
from kpibook.model.tables import ANNOTATIONS
from kpibook.model.workspace import Workspace
from kpibook.record.history import History
from kpibook.sources.annotations import _read_note
from support.reports import read

# Model-labelled, from the text of every note and the scores of every incident. Each entry is the
# start of an incident's id, and its first annotation. The other incidents have no note that fits.
RIGHT = """
452831:6616 f1c0d1:6597 3944ab:6165 454d38:6604 1093b0:6624 fca3ce:6633 397def:6807 ee12be:6805
c39881:6428 c6cda5:6885 2c91cc:6928 cc1c01:6572 8a7ee6:6887 d6ee49:6935 cfd33f:6887 450ca2:6887
7eec96:6973 4f5550:6618 0e4d8f:6617 a31313:6565 70a568:6565 d1c9a6:6619 094647:6796 7df6b6:6795
d6b857:6973 364823:6576 be7e02:6620 8d3ee1:6837 8a348c:6797 56e7e0:6743 401a12:6950
"""
DOUBTFUL = "5d8bd5:6939 991ddb:6846 2bae7c:6842"


def test_the_real_years_suggestions_are_those_labelled_right_or_doubtful(real_year, rca):
    notes = {
        _read_note(note, path.stem)
        for path in (rca / "annotations-2026").glob("*.json")
        for note in json.loads(path.read_text())
    }
    frame = ANNOTATIONS.frame(sorted(notes, key=lambda note: note.start))
    table = History(Workspace(Path("results"))).tabulate_incidents(frame)
    found = {
        f"{row.id[9:15]}:{row.annotations.split()[0]}"
        for row in table.itertuples()
        if row.annotations
    }
    assert set(RIGHT.split()) <= found <= {*RIGHT.split(), *DOUBTFUL.split()}


def test_two_quarters_agree_and_the_user_chooses_the_words(real_year, kpibook):
    third, fourth = (
        read(f"results/fy-2026-{name}/incidents.csv").set_index("id").annotations
        for name in ("q3", "q4")
    )
    shared = third.index.intersection(fourth.index)
    assert third[shared].equals(fourth[shared])
    assert third[shared].str.contains("6939").sum() == 1
    assert "6939" in read("results/fy-2026-q3/annotations.csv").id.tolist()  # It is of August.

    [note] = read("results/fy-2026-q4/annotations.csv").query("id == '6928'").itertuples()
    sentences = list_sentences(note)
    assert f"[4] {sentences[3]} [5]" in kpibook("alerts")
    accept = "acknowledge", "incident-2c91cc", "--annotation", 6928, "--sentence"
    assert "no such sentence" in kpibook(*accept, 7, status=1)
    kpibook(*accept, 4)
    [cause] = set(read("config/causes.csv").cause)
    assert (cause, "detached" in cause) == (sentences[3], True)


@pytest.mark.parametrize(
    ("code", "note"), [("PHSENA301", "6979, flagged suspect"), ("PCO2WA301", "6887, flagged fail")]
)
def test_a_quality_note_stands_under_c2_with_its_flag(real_year, kpibook, code, note):
    """The pH sensor's lowest score is C1, and the CO2 sensor's is C2.

    Note 6950 has no flag, and says that their profiler makes fewer profiles.
    """
    before, under_c2 = kpibook("explain", code, "2026-09-28").split("C2 Science")
    assert "6950" in before
    assert note not in before
    assert note in under_c2.partition("C3 Retention")[0]


@pytest.mark.parametrize(
    ("text", "number"),
    [("It shrank (to 2 MB). It was fine.", 2), ("Lamp No. 2 of J. Doe blew at 1.5 m.", 1)],
)
def test_where_a_sentence_ends(text, number):
    assert len(list_sentences(SimpleNamespace(text=text))) == number
