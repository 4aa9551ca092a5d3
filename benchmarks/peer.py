"""The scan's peer: the script that a careful user would write on plain zarr.

    python -m benchmarks.peer URL ENDPOINT FIRST_MONDAY STORE...

It prints 13 weeks of C2 for each store. It trusts the order of time, and looks for no damage.
"""

import json
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial

import numpy as np
import zarr
from obstore.store import LocalStore, S3Store


def score(url: str, endpoint: str, monday: date, name: str) -> list[float]:
    if url.startswith("s3://"):
        options = {"skip_signature": True, "client_options": {"allow_http": True}}
        objects = S3Store.from_url(f"{url}/{name}", endpoint=endpoint, **options)
    else:
        objects = LocalStore(f"{url}/{name}")
    group = zarr.open_consolidated(zarr.storage.ObjectStore(objects), mode="r", zarr_format=2)
    edges = 86400.0 * ((monday - date(1900, 1, 1)).days + 7 * np.arange(14))
    time, rows = group["time"], np.zeros(len(edges), int)
    for start in reversed(range(0, time.shape[0], time.chunks[0])):
        times = time[start : start + time.chunks[0]]
        rows += np.searchsorted(times, edges)
        if times[0] <= edges[0]:
            break
    shares = []
    for key, array in group.arrays():
        if key.endswith("_qartod_executed"):
            place = array.attrs["tests_executed"].split(", ").index("gross_range_test")
            texts = array[start + rows[0] : start + rows[-1]]
            digits = texts[..., None].view("u4")[..., place].astype("u1")
            weeks = np.split(digits, rows[1:-1] - rows[0])
            fails = [np.count_nonzero(week == ord("4")) for week in weeks]
            present = [np.count_nonzero(week != ord("9")) for week in weeks]
            shares.append(1 - np.divide(fails, present))
    return [round(100 * share, 1) for share in np.mean(shares, axis=0).tolist()]


if __name__ == "__main__":
    url, endpoint, monday, *names = sys.argv[1:]
    with ThreadPoolExecutor(6) as pool:
        scores = pool.map(partial(score, url, endpoint, date.fromisoformat(monday)), names)
        print(json.dumps(dict(zip(names, scores, strict=True))))
