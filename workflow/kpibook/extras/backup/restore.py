"""Build a working folder round a packet."""

from contextlib import ExitStack
from pathlib import Path

import yaml

from kpibook.config.amend import add_causes
from kpibook.config.curated import Curated
from kpibook.config.rows import CAUSES_FILE
from kpibook.config.settings import FILE, load_settings
from kpibook.errors import UserError
from kpibook.files import read_json, write_all, write_atomic
from kpibook.model.workspace import CONFIG, Workspace
from kpibook.record.manifest import Manifest
from kpibook.record.packet import SETTINGS
from kpibook.record.replay import Verdict, replay_bag
from kpibook.record.report import Report
from kpibook.record.seal import admit
from kpibook.record.verify import verify_packet
from kpibook.record.zips import open_packet
from kpibook.runner.folders import init_folder, unpack_report
from kpibook.runner.inputs import Inputs

_RESTORED_SETTINGS = ("ignore", "path_overrides", "synthetic", "year_start_month")


def restore_packet(given: Path, folder: Path) -> Verdict:
    """Verify a packet or a bundle, and only then unpack it. Nothing that exists is replaced.

    A period that comes without its bundle is only held to its own cells.
    """
    with open_packet(given) as packet, ExitStack() as stack:
        is_bundle = bool(packet.reports)
        verdict = verify_packet(packet, tables_only=True) if is_bundle else replay_bag(packet.bag)
        packets = [*(stack.enter_context(open_packet(path)) for path in packet.reports), packet]
        reports = [Report(opened.bag.folder / "data") for opened in packets]
        settings = load_settings(path=folder / FILE)
        workspace = Workspace(folder / settings.results_dir, folder / CONFIG)
        entries = Manifest.read(workspace.published).periods
        new_config = _choose_config(reports[-2 if is_bundle else 0], reports[-1], folder)
        for report in reports:
            # The folder of a revision that is current here may be what a restore left unfinished.
            is_current = report.name in entries and entries[report.name].current == report.revision
            if not is_current and workspace.report(report.name).exists():
                raise _in_the_way(workspace.report(report.name))
        write_all(folder / CONFIG, new_config)
        if not (folder / FILE).exists():
            write_atomic(folder / FILE, _encode_settings(reports[-1]))
        init_folder(folder)
        with workspace.lock():
            for opened, report in zip(packets, reports, strict=True):
                admit(workspace.published, opened)
                unpack_report(Inputs(report.name, settings, workspace))
    return verdict


def _choose_config(latest: Report, restored: Report, folder: Path) -> dict[str, bytes]:
    """The latest report's curated files that the folder lacks. Any that it has must agree."""
    packed, present = Curated.read(latest.folder / CONFIG), Curated.read(folder / CONFIG).public
    files = dict(packed.data)
    if restored.is_period:
        files[CAUSES_FILE] = add_causes(None, CAUSES_FILE, restored.document.causes)
    for name in files:
        # Causes change no score, so the folder's own are not in the way.
        if name != CAUSES_FILE and name in present and present[name] != packed.public[name]:
            raise _in_the_way(folder / CONFIG / name)
    return {name: data for name, data in files.items() if data and name not in present}


def _in_the_way(path: Path) -> UserError:
    mend = "Give an empty folder: kpibook restore PACKET DIR"
    return UserError(f"{path} is in the way, and restore replaces nothing. {mend}")


def _encode_settings(report: Report) -> bytes:
    recorded = read_json(report.folder / SETTINGS)
    settings = {key: recorded[key] for key in _RESTORED_SETTINGS}
    settings["period" if report.is_period else "date"] = report.name
    head = f"# Restored from the packet {report}. See README.md.\n"
    return (head + yaml.safe_dump(settings)).encode()
