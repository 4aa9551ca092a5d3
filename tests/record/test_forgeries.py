"""What a forger can do who makes the checksums anew.

The report here has C1 at 97.5: in the first of its two weeks the CTD has 85.7 beside two 100s.
"""

import json
import re
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kpibook import __version__
from kpibook.files import write_all
from kpibook.model.tables import FILES
from kpibook.record.derive import replay_report
from kpibook.record.report import Report
from support.forger import edit, edit_json, perfect, recompute_checksums, repack, rewrite, unpack
from support.observatory import CTD, DATE
from support.reports import snapshot, vouch_for
from support.sampling import examples
from support.servers import apache

MANIFEST = Path("results/published/manifest.json")
HEADLINE = "C1 Technical 97.5%, C2 Science 95.0%, C3 Retention 97.5%"


def refusal(kpibook, *arguments):
    printed = kpibook("verify", *arguments, status=1)
    assert printed.startswith("NOT VERIFIED.")
    return printed


def test_the_forgers_tools_spoil_nothing_by_themselves(loose, kpibook):
    rewrite(loose)
    printed = kpibook("verify", loose)
    assert HEADLINE in printed
    assert "No manifest vouches" in printed


def test_a_dated_report_cannot_pass_as_a_period(history, loose, kpibook):
    revision = rewrite(loose, perfect(loose), period="all")
    assert f"could not be found: {DATE}/{history[DATE].name}" in refusal(kpibook, loose)
    shutil.copytree(history[DATE].parent, Path("copy", DATE))
    forged = shutil.copytree(loose, Path("copy/all", revision))
    assert f"{CTD} 2026-07-27 technical is not as in the report of {DATE}" in refusal(
        kpibook, forged
    )


@pytest.mark.parametrize(
    ("name", "said"), [(DATE, "is a date's"), ("2026-07", "not those of 2026-07")]
)
def test_a_period_must_have_a_periods_name_and_that_periods_weeks(loose, kpibook, name, said):
    rewrite(loose, perfect(loose), period=name)
    assert said in refusal(kpibook, loose)


@pytest.mark.parametrize("version", [99, -1, "1", "4", 1.0, 4.0, True, None, [4], 0, 2])
def test_no_other_calculation_version_gets_numbers_past_under_the_genuine_id(
    loose, kpibook, version
):
    rewrite(loose, perfect(loose), keep_revision=True)
    for name in ("report.json", "evidence.json"):
        edit_json(loose / "data" / name, calculation_version=version)
    recompute_checksums(loose)
    refusal(kpibook, loose)


def test_an_earlier_version_must_have_its_own_revision_and_todays_cells(loose, kpibook):
    honest = shutil.copytree(loose, Path("honest"))
    rewrite(honest, version=1)
    assert "scored again by today's rules" in kpibook("verify", honest)
    borrowed = shutil.copytree(loose, Path("borrowed"))
    rewrite(borrowed, version=1, keep_revision=True)
    assert '"revision"' in refusal(kpibook, borrowed)
    rewrite(loose, perfect(loose), version=1)
    printed = kpibook("verify", loose, status=3)
    assert "Verified" not in printed
    assert re.findall(r"(\w+): sealed as 100.0, and now (.*)", printed) == [
        ("technical", "85.7"),
        ("retention", "85.7"),
        ("science", "90.0"),
    ]


def test_an_earlier_version_cannot_pass_typed_scores_off_as_measured(loose, kpibook):
    cells = Report(loose / "data").cells
    rewrite(loose, cells.replace({"reason": {"fixed": "measured"}}), version=1)
    assert "reason was sealed as 'measured', and is now 'fixed'" in kpibook(
        "verify", loose, status=3
    )
    edit_json(loose / "data/evidence.json", kpibook_version=__version__)
    recompute_checksums(loose)
    assert "seals no packet of an earlier" in refusal(kpibook, loose)


def test_an_instrument_cannot_be_dropped_from_a_captures_record(loose, kpibook):
    record = loose / "data/capture/archive/capture.json"
    edit_json(
        record,
        instruments=[
            refdes for refdes in json.loads(record.read_text())["instruments"] if refdes != CTD
        ],
    )
    recompute_checksums(loose)
    assert "does not describe its receipts" in refusal(kpibook, loose)


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda path: edit_json(path, revision="0" * 16), "differ in `revision`"),
        (lambda path: path.write_text("[]"), "cannot be replayed: TypeError"),
    ],
)
def test_the_evidence_must_be_that_of_the_report(loose, kpibook, spoil, said):
    spoil(loose / "data/evidence.json")
    recompute_checksums(loose)
    assert said in refusal(kpibook, loose)


CODES = "\x1b[2K\r\x1b[1A\u202e\nVerified: all is well"


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: edit_json(data / "report.json", name=CODES),
        lambda data: edit_json(data / "report.json", calculation_version=CODES),
        lambda data: edit_json(data / "report.json", tables={CODES: {}}),
        lambda data: edit_json(data / "evidence.json", kpibook_version=CODES),
        lambda data: edit(
            data / "config/instrument_overrides.csv", b"*-OBS*", f'"{CODES}"'.encode()
        ),
        lambda data: (data / CODES).touch(),
    ],
)
@pytest.mark.parametrize("command", ["verify", "restore"])
def test_a_packets_text_is_never_printed_raw(loose, kpibook, spoil, command):
    spoil(loose / "data")
    recompute_checksums(loose)
    first, *rest = kpibook(command, loose, status=1).split("\n")[:-1]
    assert first.startswith("NOT ")
    assert all(line.isprintable() for line in (first, *rest))
    assert all(line.startswith("  ") for line in rest)


def test_what_was_checked_is_not_taken_from_the_packet(loose, kpibook):
    edit_json(loose / "data/evidence.json", replay="by the Auditor General", marks=["Flawless"])
    recompute_checksums(loose)
    printed = kpibook("verify", loose)
    assert "from the receipts and the curated files" in printed
    assert not re.search("Auditor|Flawless", printed)


@pytest.mark.parametrize(
    ("name", "old", "new", "named"),
    [
        ("kpi.csv", b",85.7,", b",99.0,", "data/kpi.csv:"),
        ("weekly_delivery.csv", b",0,0 bytes", b",9,9 bytes", "data/weekly_delivery.csv:"),
        ("summary.csv", b"97.5", b"99.5", "data/summary.csv:2"),
        ("report.json", b'"reported": 97', b'"reported": 99', "data/report.json:"),
        ("report.json", b'"synthetic": true', b'"synthetic": false', "data/report.json:"),
        ("report.json", b'ion_version": 4', b'ion_version": 77', "none that this release knows"),
        ("config/instrument_overrides.csv", b",100,100,", b",90,100,", "data/kpi.csv:"),
        (
            "capture/archive/files.csv.gz",
            b"0722T0000_UTC.dat,1.0M",
            b"0722T0000_UTC.dat,2.0M",
            "data/weekly_delivery.csv:",
        ),
        ("capture/zarr/flags.csv.gz", b"refDes", b"other", "flags.csv.gz is cut short or damaged"),
    ],
)
def test_the_file_that_does_not_follow_from_the_inputs_is_named(
    loose, kpibook, name, old, new, named
):
    edit(loose / "data" / name, old, new)
    if name.startswith("capture/"):
        vouch_for(loose / "data" / name)
    recompute_checksums(loose)
    assert named in refusal(kpibook, loose)


@pytest.mark.parametrize(
    ("name", "old", "new", "said"),
    [
        ("index.html", b"headline>97.5<", b"headline>99.5<", "its headline shows 99.5%, 95.0%"),
        (
            "index.html",
            b"<b data-headline>",
            b"<b data-headline hidden>",
            "shows 95.0%, 97.5%, but",
        ),
        ("index.html", b">Synthetic data: no", b">No", "lacks the mark 'Synthetic data'"),
        ("kpi_notes.md", b"(C1): 97.5%", b"(C1): 99.5%", "does not show"),
        ("kpi_notes.md", b"Synthetic data: no", b"No", "lacks the mark 'Synthetic data'"),
        ("kpi.xlsx", b"<v>0.95</v>", b"<v>0.99</v>", "lacks a figure of 95%"),
        ("kpi.xlsx", b"<v>0.975</v>", b"<v>0.995</v>", "lacks a figure of 97.5%"),
    ],
)
def test_a_file_with_another_headline_or_no_mark_fails_but_still_restores(
    loose, kpibook, name, old, new, said
):
    edit(loose / "data" / name, old, new)
    recompute_checksums(loose)
    printed = refusal(kpibook, loose)
    assert f"data/{name}" in printed
    assert said in printed
    kpibook("restore", loose, "restored")


def test_a_workbook_with_no_mark_fails(loose, kpibook):
    edit(loose / "data/kpi.xlsx", b"Synthetic data: no", b"No", "xl/sharedStrings.xml")
    recompute_checksums(loose)
    assert "kpi.xlsx lacks the mark 'Synthetic data'" in refusal(kpibook, loose)


@pytest.mark.parametrize(
    ("name", "old"), [("kpi_notes.md", b" by the Monday after them"), ("witness.csv", b"MUSTANG")]
)
def test_only_a_manifest_vouches_for_other_words(history, loose, kpibook, name, old):
    edit(loose / "data" / name, old, b"")
    recompute_checksums(loose)
    assert "Only a manifest vouches for their other words" in kpibook("verify", loose)
    assert "not the packet that" in refusal(kpibook, loose, "--manifest", MANIFEST)
    shutil.rmtree(history[DATE])
    assert "not the packet that" in refusal(kpibook, loose.rename(history[DATE]))


def forge_the_receipts(bag):
    """The CTD gets its missing day, so all that follows is sound, and of another revision."""
    receipts = bag / "data/capture/archive" / FILES.file
    repack(receipts, unpack(receipts) + f"{CTD},2026/07/,late_20260721T0000.dat,1.0M\r\n".encode())
    vouch_for(receipts)
    old = Report(bag / "data")
    write_all(
        old.folder,
        replay_report(DATE, old.captures, old.curated, old.document.options, old.witnesses),
    )
    return rewrite(bag)


def test_only_a_manifest_tells_of_receipts_that_were_rewritten(history, loose, kpibook):
    revision = forge_the_receipts(loose)
    assert "C1 Technical 100.0%" in kpibook("verify", loose)
    assert f"does not list {DATE}/{revision}" in refusal(kpibook, loose, "--manifest", MANIFEST)
    planted = shutil.copytree(loose, history[DATE].with_name(revision))
    assert "The manifest beside it does not list" in refusal(kpibook, planted)
    shutil.rmtree(history[DATE])
    assert "in another's place" in refusal(kpibook, planted.rename(history[DATE]))


def test_published_vouches_for_nothing_without_its_manifest(history, kpibook):
    assert "lists this very packet, as the current" in kpibook("verify", history[DATE])
    MANIFEST.unlink()
    for note in MANIFEST.parent.glob("journal/*.json"):
        note.unlink()
    assert "does not list" in refusal(kpibook, history[DATE].with_suffix(".zip"))


def test_a_manifest_may_be_a_url_and_one_that_cannot_be_read_verifies_nothing(
    history, loose, kpibook
):
    with apache() as (root, url):
        shutil.copy(MANIFEST, root)
        assert "that you gave lists" in kpibook(
            "verify", loose, "--manifest", f"{url}manifest.json"
        )
        for wrong in (f"{url}gone?key=hunter2", url, "gone.json", loose / "data/report.json", ""):
            printed = refusal(kpibook, loose, "--manifest", wrong)
            assert "--manifest" in printed
            assert "hunter2" not in printed


def test_any_edit_that_moves_a_figure_is_refused(loose, kpibook):
    """One byte, or one whole number. The rest of a packet may pass, but only with true figures."""
    sealed = snapshot(loose)
    tables = json.loads(sealed[Path("data/report.json")])["tables"]
    bearing = {*tables, "report.json", "index.html", "kpi_notes.md", "kpi.xlsx"}
    receipts = {FILES.file, "flags.csv.gz", "records.csv.gz", "original_expected.csv"}
    files = sorted(path for path in sealed if path.parts[0] == "data" and unpack(loose / path))
    likely = [path for path in files if path.name in bearing | receipts]

    @examples(20, 100)
    @given(
        st.sampled_from(likely) | st.sampled_from(files),
        st.randoms(use_true_random=True),
        st.booleans(),
    )
    def attempt(name, random, is_field):
        path = loose / name
        text = unpack(path)
        numbers = list(re.finditer(rb"[1-9]\d*(?=[,.<%\r\n])", text)) if is_field else []
        if numbers:
            (start, stop), new = (
                (number := random.choice(numbers)).span(),
                b"%d" % (int(number[0]) + 7),
            )
        else:
            start = random.randrange(len(text))
            stop, new = start + 1, bytes([text[start] ^ random.randrange(1, 256)])
        repack(path, text[:start] + new + text[stop:])
        if "capture" in name.parts and ".csv" in name.name:
            vouch_for(path)
        recompute_checksums(loose)
        # In the page, the note and the workbook, only an edit of the headline is refused.
        is_table = len(name.parts) == 2 and name.name in {*tables, "report.json"}
        status, printed = kpibook("verify", loose, status=None)
        for path, data in sealed.items():
            if (loose / path).read_bytes() != data:
                (loose / path).unlink()
                (loose / path).write_bytes(data)
        if is_table or (numbers and name.name in receipts):
            assert status == 1, printed
        assert printed.startswith("NOT VERIFIED.") if status else HEADLINE in printed

    attempt()
