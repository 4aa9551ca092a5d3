"""Time a command or a function in a fresh process, with the memory of all that it starts."""

import importlib
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from kpibook.config.rows import HEADERS

THREADS = 2


@dataclass(frozen=True)
class Took:
    seconds: float
    gib: float
    """The peak of the summed resident memory of the process tree, sampled every 50 ms."""
    result: Any = None


Row = tuple[str, Took, str]


def command(name: str, *arguments: object, cwd: Path | None = None, may_fail: bool = False) -> Took:
    line = [str(Path(sys.executable).parent / name), *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as output:
        started, peak = time.perf_counter(), 0
        process = psutil.Popen(
            line, cwd=cwd, stdin=subprocess.DEVNULL, stdout=output, stderr=output
        )
        while process.poll() is None:
            with suppress(psutil.Error):
                tree = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in tree))
            time.sleep(0.05)
        seconds = time.perf_counter() - started
        output.seek(0)
        if process.returncode and not may_fail:
            raise RuntimeError(output.read())
        return Took(seconds, peak / 2**30, output.read())


def call(function: Callable[..., object], *arguments: object, repeats: int = 1) -> Took:
    """The median of `repeats` calls, without the time that the interpreter and imports take."""
    spec = json.dumps([function.__module__, function.__name__, arguments, repeats], default=str)
    took = command("python", "-m", __name__, spec, cwd=Path(__file__).parents[1])
    seconds, result = json.loads(took.result.splitlines()[-1])
    return replace(took, seconds=seconds, result=result)


def cached(folder: Path, make: Callable[[Path], object]) -> Path:
    """Build an input once. The large ones take minutes."""
    if not (folder / ".built").exists():
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        make(folder)
        (folder / ".built").touch()
    return folder


def new_working_folder(folder: Path, stores: dict[str, str], **settings: object) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    (folder / "config").mkdir(parents=True)
    for name, header in HEADERS.items():
        (folder / "config" / name).write_text(f"{header}\n")
    rows = "".join(f"{refdes},{store}\n" for refdes, store in stores.items())
    (folder / "catalog.csv").write_text(f"refDes,zarrFile\n{rows}")
    values = {"sites": "catalog.csv", "synthetic": True, "date": "2026-08-03", "zarr_url": "."}
    values |= {"archive_url": "http://127.0.0.1:9/"}
    lines = (
        f"{key}: {json.dumps(value, default=str)}\n" for key, value in (values | settings).items()
    )
    (folder / "config/config.yaml").write_text("".join(lines))
    return folder


if __name__ == "__main__":
    module, name, values, count = json.loads(sys.argv[1])
    target, times = getattr(importlib.import_module(module), name), []
    for _ in range(count):
        began = time.perf_counter()
        answer = target(*values)
        times.append(time.perf_counter() - began)
    print(json.dumps([median(times), answer]))
