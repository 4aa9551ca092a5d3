"""Each how-to is run as it is written, on the real team's files."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from kpibook.bundled import ROOT
from support.commands import shell
from support.rules import derive
from support.team import NOT_RECONSTRUCTED, SEPTEMBER, differ_from_september, place_september


def follow(page, run):
    """Run its commands, make its edits, and find each line of output that it shows."""
    printed = ""
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL):
        lines = block.splitlines()
        if kind == "sh":
            commands = map(shlex.split, lines)
            printed = "".join(
                shell(*words) if words[0] == "cp" else run(*words) for words in commands
            )
        elif kind == "diff":
            rows = (path := Path(lines[0].removeprefix("--- "))).read_text().splitlines()
            for line in lines[1:]:
                (rows.remove if line[0] == "-" else rows.append)(line[1:])
            path.write_text("\n".join(rows))
        else:
            assert [line for line in lines if line not in printed] == [], printed


@pytest.mark.long
def test_recording_the_cruise_gives_the_published_pivots(imported, copy_here, rca, run):
    copy_here(imported)
    place_september(rca)
    derive(SEPTEMBER)
    assert len(differ_from_september(rca)) > 200
    follow("docs/cruise.md", run)
    assert differ_from_september(rca) == NOT_RECONSTRUCTED


@pytest.mark.long
def test_closing_a_quarter_leaves_a_bundle_that_verifies_as_sent(
    real_september, real_workbook, run, kpibook
):
    shutil.rmtree("results/fy-2026-q4")
    follow("docs/quarter.md", run)
    [bundle] = Path().glob("fy-2026-q4-*-bundle.zip")
    verdict = kpibook("verify", bundle, "--manifest", "results/published/manifest.json")
    assert "the current revision, and as sent to the funder" in verdict
