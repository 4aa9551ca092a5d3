"""Call the functions that the notebooks call, with no Snakemake, to test a rule.

Nothing here decides what is stale, keeps a failed read or seals. `support.quick` is for those.
"""

import tempfile
from pathlib import Path

from kpibook.config.settings import load_settings
from kpibook.files import write_all
from kpibook.record.derive import replay_report
from kpibook.record.report import Report
from kpibook.runner.inputs import Inputs
from kpibook.runner.outcome import explain_unobserved
from kpibook.runner.reading import ask_witnesses, keep_capture, read_source
from kpibook.runner.reconcile import Reconciliation
from kpibook.sources import SOURCES
from kpibook.sources.gaps import describe_gaps
from support.observatory import DATE


def open_inputs(name=DATE, **settings):
    return Inputs.of(name, load_settings(settings))


def capture(name=DATE, **settings):
    """Read each source that is due, and keep what it said."""
    open_inputs(name, **settings).prepare()
    for source in SOURCES.values():
        if (inputs := open_inputs(name, **settings)).decide(source).reads:
            with tempfile.TemporaryDirectory() as scratch:
                keep_capture(inputs, read_source(inputs, source, Path(scratch), "", 1), b"")
    return open_inputs(name, **settings)


def hear(name=DATE, **settings):
    """Ask each witness that is due, and keep what it said."""
    inputs = capture(name, **settings)
    with tempfile.TemporaryDirectory() as scratch:
        ask_witnesses(inputs, Path(scratch))
        for said in Report(Path(scratch)).witnesses.values():
            keep_capture(inputs, said, b"")


def derive(name=DATE, **settings):
    """Write the tables that follow from the captures and config/. Gives the report."""
    inputs = capture(name, **settings)
    files = replay_report(name, inputs.captures, inputs.curated, inputs.options, inputs.witnesses)
    write_all(inputs.folder, files | inputs.curated.copies)
    return Report(inputs.folder)


def tell_gaps(name=DATE, **settings):
    """What a run says of the report's gaps."""
    return describe_gaps("", explain_unobserved(derive(name, **settings)), "")


def reconcile(name=DATE, **settings):
    """Write its checks, changes, verdicts, incidents and alerts too. Gives the report's folder."""
    found = Reconciliation(derive(name, **settings), open_inputs(name, **settings))
    write_all(found.built.folder, found.encode())
    return found.built.folder
