"""The whole DAG on real input: the archive's pages, the catalog, the config and OOI's flags."""

import csv
import shutil
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import pytest

from kpibook.extras.demo.archive import Archive
from kpibook.extras.demo.stores import join_digits, seconds, write_store
from support.commands import shell
from support.observatory import write_config
from support.reports import read
from support.scans import write_real_record
from support.servers import apache, real_frame, upload, write_sparse

DAYS = [date(2025, 7, 5) + timedelta(n) for n in range(18)]
FILES_A_DAY = {"HYDBB": 288, "CAMDS": 144, "CAMHD": 8, "OBSBB": 0, "OBSSP": 0, "HYDLF": 0}
PCO2 = "RS01SBPS-SF01A-4F-PCO2WA101"
SONAR = "CE04OSPS-PC01B-05-ZPLSCB102"


def test_the_real_pages_give_their_bytes_and_their_papers_raise_no_alert(rca, kpibook):
    write_config(Path())
    Path("catalog.csv").write_text(f"refDes,zarrFile\n{SONAR},\n")
    Path("config/original_expected.csv").write_text(
        f"refDes,original_p95_weekly_bytes\n{SONAR},768129024\n"
    )
    with apache(frame=real_frame(rca)) as (root, url):
        home = root / "CE04OSPS/PC01B/ZPLSCB102"
        for day in range(21, 28):  # Apache lists the year and the other six days itself.
            (home / f"2017/08/{day}").mkdir(parents=True)
        for page, folder in {"instrument": "", "month": "2017/08", "day": "2017/08/21"}.items():
            shutil.copyfile(rca / f"archive/{page}.html", home / folder / "index.html")
        Path("config/config.yaml").write_text(
            f"sites: catalog.csv\narchive_url: {url}\nzarr_url: ."
        )
        window = ["--date", "2017-08-28", "--start", "2017-08-21"]
        kpibook("run", *window)
    report = Path("results/2017-08-28")
    (day,) = read(report / "daily_delivery.csv").itertuples()
    assert (day.day, day.files, day.delivered_bytes) == ("2017-08-21", "45", "768129024")
    assert read(report / "file_outcomes.csv").undated.tolist() == ["2"]
    assert read(report / "alerts.csv").empty
    assert "WARNING" not in (report / "pipeline.log").read_text()


@pytest.mark.whole_array
def test_the_bytes_that_were_put_there_come_out(rca, s3):
    shutil.copytree(rca / "config-windowed", "config", copy_function=shutil.copyfile)
    Path("config").chmod(0o755)
    gross = np.array([1, 1, 1, 4] * len(DAYS), "u1")
    time = seconds(DAYS[0]) + 21600.0 * np.arange(len(gross))
    write_store(
        Path("store"), {"time": time, "x_qartod_executed": join_digits(gross, gross)}, rows=100
    )
    write_real_record(rca, Path("real"))
    archive, put = Archive(), Counter()
    with (rca / "catalog/sitesDictionary.csv").open() as catalog:
        rows = list(csv.DictReader(catalog))
    for number, row in enumerate(rows):
        subsite, node, _, code = row["refDes"].split("-")
        home = f"{subsite}/{node}/{'RASFLA301_D1000' if code == 'D1000A301' else code}"
        for day in DAYS:
            # Whole mebibytes under 973, which Apache lists exactly.
            sizes = [(10 + number + day.day) * 2**20] * FILES_A_DAY.get(code[:5], 1)
            archive.add_day(home, code, day, sizes)
            if code.startswith("HYDBB"):
                archive.add(
                    f"{home}/{day:%Y/%m/%d}/addendum/OO-X--YDH-{day}T00:00:01.5Z.mseed", 512
                )
                sizes.append(512)
            put[row["refDes"], str(day + timedelta(7 - day.weekday()))] += sum(sizes)
        if row["zarrFile"] not in ("", "None"):
            upload(s3, "real" if row["refDes"] == PCO2 else "store", "array", row["zarrFile"])

    with apache(frame=real_frame(rca)) as (root, url):
        write_sparse(archive, root)
        sources = [
            f"sites={rca}/catalog/sitesDictionary.csv",
            f"archive_url={url}",
            "zarr_url=s3://array",
            f"s3_endpoint={s3.meta.endpoint_url}",
        ]
        shell("kpibook", "init")
        Path("config/config.yaml").write_text(
            "\n".join(line.replace("=", ": ") for line in sources)
        )
        found = shell("kpibook", "doctor", "--date", "2025-07-21", "--start", "2025-07-05")
        assert "112 instruments, 81 with a store" in found
        assert "the metadata of 81 of 81 could be read" in found
        shell("snakemake", "--cores", "all", "--config", "date=2025-07-21", "start=2025-07-05")

    (packet,) = Path("results/published").glob("*/*/data")
    delivery = read(packet / "weekly_delivery.csv")
    found = {(row.refDes, row.week): int(row.delivered_bytes) for row in delivery.itertuples()}
    assert found == {
        (row["refDes"], week): put[row["refDes"], week]
        for row in rows
        for week in ("2025-07-14", "2025-07-21")
    }
    assert len(found) == 2 * 112
    science = read(packet / "weekly_science.csv").set_index(["refDes", "week"]).pct_science
    assert science[PCO2, "2025-07-21"] == "63.3"
    assert science.drop(PCO2).tolist() == ["75.0"] * 2 * 80
    assert "Verified" in shell("kpibook", "verify", next(Path("results/published").glob("*/*.zip")))
