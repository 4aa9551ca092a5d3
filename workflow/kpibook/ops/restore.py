"""Build a working folder round a packet."""

from pathlib import Path

import yaml

from kpibook.captures.inputs import Inputs
from kpibook.errors import UserError
from kpibook.files import read_json, write_all, write_atomic
from kpibook.model.curated import Curated
from kpibook.model.document import Document
from kpibook.model.settings import FILE, load_settings
from kpibook.model.workspace import CONFIG, Workspace
from kpibook.ops.folders import init_folder, unpack_report
from kpibook.packets.bag import open_bag
from kpibook.packets.seal import admit
from kpibook.packets.verify import Verdict, verify_bag

_RESTORED_SETTINGS = ("ignore", "path_overrides", "synthetic", "year_start_month")


def restore_packet(packet: Path, folder: Path) -> Verdict:
    """The packet is verified first, and nothing that exists is replaced."""
    with open_bag(packet) as bag:
        verdict = verify_bag(bag)
        data, report = bag / "data", Document.read(bag / "data")
        curated, present = (Curated.read(it / CONFIG).data for it in (data, folder))
        settings = load_settings(path=folder / FILE)
        workspace = Workspace(folder / settings.results_dir, folder / CONFIG)
        differing = [name for name in curated if present.get(name, curated[name]) != curated[name]]
        for path in [
            *(folder / CONFIG / name for name in differing),
            workspace.report(report.name),
        ]:
            if path.exists():
                raise UserError(
                    f"{path} is in the way, and restore replaces nothing. Give an empty folder: "
                    "kpibook restore PACKET DIR"
                )
        write_all(folder / CONFIG, curated)
        if not (folder / FILE).exists():
            write_atomic(folder / FILE, _settings(report, data))
        init_folder(folder)
        with workspace.lock():
            admit(workspace.published, bag)
            unpack_report(Inputs(report.name, settings, workspace))
    return verdict


def _settings(report: Document, data: Path) -> bytes:
    recorded = read_json(data / "settings.json")
    settings = {key: recorded[key] for key in _RESTORED_SETTINGS}
    settings["period" if report.origin == "reports" else "date"] = report.name
    head = f"# Restored from the packet {report.name}/{report.revision}. See README.md.\n"
    return (head + yaml.safe_dump(settings)).encode()
