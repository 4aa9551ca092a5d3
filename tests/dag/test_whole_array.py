"""The whole DAG on the real catalog and config, against Apache."""

import csv
import shutil
from collections import Counter
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from kpibook.synthetic.archive import Archive
from kpibook.synthetic.stores import join_digits, seconds, write_store
from support.folders import read, shell
from support.servers import apache

DAYS = [date(2026, 7, 18) + timedelta(n) for n in range(18)]
FILES_A_DAY = {"HYDBB": 288, "CAMDS": 144, "CAMHD": 8, "OBSBB": 0, "OBSSP": 0, "HYDLF": 0}


def test_the_bytes_that_were_put_there_come_out(rca):
    shutil.copytree(rca / "config-windowed", "config", copy_function=shutil.copyfile)
    Path("config").chmod(0o755)
    gross = np.array([1, 1, 1, 4] * len(DAYS), "u1")
    time = seconds(DAYS[0]) + 21600.0 * np.arange(len(gross))
    write_store(
        Path("store"), {"time": time, "x_qartod_executed": join_digits(gross, gross)}, rows=50
    )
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
            shutil.copytree("store", Path("zarr", row["zarrFile"]))

    with apache() as (root, url):
        archive.write_sparse(root)
        sources = [
            f"sites={rca}/catalog/sitesDictionary.csv",
            f"archive_url={url}",
            "zarr_url=zarr",
        ]
        shell("kpibook", "init")
        shell(
            "snakemake",
            "--cores",
            "all",
            "--config",
            "date=2026-08-03",
            "start=2026-07-18",
            *sources,
        )

    delivery = read("results/2026-08-03/weekly_delivery.csv")
    found = {(row.refDes, row.week): int(row.delivered_bytes) for row in delivery.itertuples()}
    assert found == {
        (it["refDes"], week): put[it["refDes"], week]
        for it in rows
        for week in ("2026-07-27", "2026-08-03")
    }
    assert len(found) == 2 * 112
    assert read("results/2026-08-03/weekly_science.csv").pct_science.tolist() == ["75.0"] * 2 * 81
    assert "Verified" in shell("kpibook", "verify", next(Path("results/published").glob("*/*.zip")))
