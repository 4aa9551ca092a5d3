"""Build a working folder round a packet."""

from pathlib import Path

import yaml

from kpibook.config.curated import Curated
from kpibook.config.settings import FILE, load_settings
from kpibook.errors import UserError
from kpibook.evidence.bag import open_bag
from kpibook.evidence.document import Document
from kpibook.evidence.seal import admit
from kpibook.evidence.verify import Verdict, verify_bag
from kpibook.files import read_json, write_all, write_atomic
from kpibook.locks import RUN, hold_lock
from kpibook.stages.folder import init_folder, unpack_report
from kpibook.stages.stage import CONFIG

_RESTORED_SETTINGS = ("ignore", "path_overrides", "synthetic", "year_start_month")


def restore_packet(packet: Path, folder: Path) -> Verdict:
    """The packet is verified first, and nothing that exists is replaced."""
    with open_bag(packet) as bag:
        verdict = verify_bag(bag)
        data, report = bag / "data", Document.read(bag / "data")
        curated, present = (Curated.read(it / CONFIG).data for it in (data, folder))
        results = folder / load_settings(path=folder / FILE).results_dir
        differing = [name for name in curated if present.get(name, curated[name]) != curated[name]]
        for path in [*(folder / CONFIG / name for name in differing), results / report.name]:
            if path.exists():
                raise UserError(
                    f"{path} is in the way, and restore replaces nothing. Give an empty folder: "
                    "kpibook restore PACKET DIR"
                )
        write_all(folder / CONFIG, curated)
        if not (folder / FILE).exists():
            write_atomic(folder / FILE, _settings(report, data))
        init_folder(folder)
        with hold_lock(results, RUN):
            admit(results / "published", bag)
            unpack_report(data, results / report.name)
    return verdict


def _settings(report: Document, data: Path) -> bytes:
    recorded = read_json(data / "settings.json")
    settings = {key: recorded[key] for key in _RESTORED_SETTINGS}
    settings["period" if report.origin == "reports" else "date"] = report.name
    head = f"# Restored from the packet {report.name}/{report.revision}. See README.md.\n"
    return (head + yaml.safe_dump(settings)).encode()
