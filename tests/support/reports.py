"""Read what a run has left."""

import hashlib
import json
from pathlib import Path

import pandas as pd

from support.observatory import DATE


def read(path):
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def cells(refdes, metric, folder=f"results/{DATE}"):
    """Each week's value, or its reason where it has none."""
    table = read(f"{folder}/cells.csv")
    own = table[(table.refDes == refdes) & (table.metric == metric)]
    return [float(row.value) if row.value else row.reason for row in own.itertuples()]


def vouch_for(receipts):
    """Put a file's present checksum in its capture's record."""
    path = receipts.with_name("capture.json")
    record = json.loads(path.read_text())
    record["sha256"][receipts.name] = hashlib.sha256(receipts.read_bytes()).hexdigest()
    path.write_text(json.dumps(record))


def snapshot(folder, pattern="**/*"):
    return {
        path.relative_to(folder): path.read_bytes()
        for path in Path(folder).glob(pattern)
        if path.is_file()
    }
