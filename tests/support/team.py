"""The real team's folder and workbook, put together from their files."""

import shutil
from pathlib import Path

import openpyxl

from support.commands import shell
from support.reports import read
from support.servers import program

SEPTEMBER = "2026-09-30"
SHEET = "Data Delivery"
ROWS = {"technical": 32, "science": 33, "retention": 34}


def copy(source, target):
    shutil.copytree(source, target, copy_function=shutil.copyfile, dirs_exist_ok=True)
    Path(target).chmod(0o755)
    return Path(target)


def check_out(rca, *reports, config="config"):
    copy(rca / config, "kpis/config")
    for name in reports:
        copy(rca / "reports" / name, f"kpis/reports/{name}")
    return Path("kpis")


def place_september(rca):
    """Its weekly tables are reconstructed from the published pivots, and are not real."""
    copy(rca / "september/reconstructed", f"results/{SEPTEMBER}")
    Path("config/config.yaml").write_text("may_read: []\n")


def differ_from_september(rca):
    """The cells of the pivots that are not as the team published them."""
    found = set()
    for metric in ROWS:
        ours, theirs = (
            read(f"{folder}/kpi_pivot_{metric}.csv").set_index("refDes").stack()
            for folder in (f"results/{SEPTEMBER}", rca / "september/published")
        )
        found |= {
            (metric, place[0].split("-")[-1], place[1]) for place in ours[ours != theirs].index
        }
    return found


NOT_RECONSTRUCTED = {
    ("technical", "CAMHDA301", "2026-08-17"),
    ("science", "ALL_INSTRUMENTS_MEAN", "2026-08-24"),
}


def edit_book(source, target, change):
    """As openpyxl saves it, so that no formula has a result."""
    book = openpyxl.load_workbook(source)
    change(book)
    book.save(target)
    return Path(target)


def empty(book):
    for row in book[SHEET]["D32:BD34"]:
        for cell in row:
            cell.value = None


def read_book(path, saved=True):
    book = openpyxl.load_workbook(path, data_only=saved)
    return {
        (sheet.title, cell.coordinate): cell.value
        for sheet in book
        for row in sheet.iter_rows()
        for cell in row
        if cell.value is not None
    }


def recalculate(path):
    """Every cell's value, as LibreOffice works it out from the formulas alone."""
    bare = edit_book(path, "bare.xlsx", lambda _: None)
    profile = f"-env:UserInstallation={Path('profile').resolve().as_uri()}"
    shell(program("soffice"), profile, "--headless", "--convert-to", "xlsx", "--outdir", "lo", bare)
    return read_book("lo/bare.xlsx")
