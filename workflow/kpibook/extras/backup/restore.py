"""Build a working folder round a packet."""

from contextlib import ExitStack
from pathlib import Path

import yaml

from kpibook.config.amend import add_causes
from kpibook.config.causes import CAUSES_FILE
from kpibook.config.curated import Curated
from kpibook.config.settings import FILE, load_settings
from kpibook.errors import UserError
from kpibook.files import read_json, write_all, write_atomic
from kpibook.model.workspace import CONFIG, Workspace
from kpibook.record.document import Document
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
    """All of it is verified first, and nothing that exists is replaced.

    A period that comes without its bundle is only held to its own cells.
    """
    with open_packet(given) as packet, ExitStack() as stack:
        verdict = (
            verify_packet(packet, tables_only=True) if packet.reports else replay_bag(packet.bag)
        )
        packets = [*(stack.enter_context(open_packet(it)) for it in packet.reports), packet]
        folders = [Report(it.bag.folder / "data") for it in packets]
        latest = folders[max(len(packet.reports) - 1, 0)].folder
        theirs, ours = (Curated.read(it / CONFIG) for it in (latest, folder))
        curated, public, present = dict(theirs.data), theirs.public, ours.public
        # Causes change no score, so the folder's own are not in the way.
        causes = curated.pop(CAUSES_FILE, None)
        settings = load_settings(path=folder / FILE)
        workspace = Workspace(folder / settings.results_dir, folder / CONFIG)
        differing = [it for it in curated if it in present and present[it] != public[it]]
        # The folder of a revision that is current here may be what a restore left unfinished.
        current = {
            (name, it.current) for name, it in Manifest.read(workspace.published).periods.items()
        }
        new = [
            it.document for it in folders if (it.document.name, it.document.revision) not in current
        ]
        for path in [
            *(folder / CONFIG / name for name in differing),
            *(workspace.report(it.name) for it in new),
        ]:
            if path.exists():
                raise UserError(
                    f"{path} is in the way, and restore replaces nothing. Give an empty folder: "
                    "kpibook restore PACKET DIR"
                )
        write_all(folder / CONFIG, {it: curated[it] for it in curated if it not in present})
        if CAUSES_FILE not in present:
            if verdict.report.origin == "reports":
                causes = add_causes(None, CAUSES_FILE, verdict.report.causes)
            write_all(folder / CONFIG, {CAUSES_FILE: causes} if causes else {})
        if not (folder / FILE).exists():
            write_atomic(folder / FILE, _settings(verdict.report, folders[-1].folder))
        init_folder(folder)
        with workspace.lock():
            for opened, report in zip(packets, folders, strict=True):
                admit(workspace.published, opened)
                unpack_report(Inputs(report.document.name, settings, workspace))
    return verdict


def _settings(report: Document, data: Path) -> bytes:
    recorded = read_json(data / SETTINGS)
    settings = {key: recorded[key] for key in _RESTORED_SETTINGS}
    settings["period" if report.origin == "reports" else "date"] = report.name
    head = f"# Restored from the packet {report.name}/{report.revision}. See README.md.\n"
    return (head + yaml.safe_dump(settings)).encode()
