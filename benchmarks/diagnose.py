"""`kpibook diagnose`, beside xarray with ioos_qc."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.measure import Row, call, command, new_working_folder
from benchmarks.scan import window
from benchmarks.stores import Shape
from kpibook.extras.demo.witnesses import format_limits

CTD = "SY01BNCH-LJ01A-01-CTDPFB901"
SHAPES = {
    "1 Hz, 5 parameters, 320 million records": Shape("valued", 320_000_000, values=True),
    "2-D added late, 20 bins, chunks of 1.9 GB": Shape(
        "valued-late", 40_000_000, 1, 1, 20, late=True, values=True
    ),
}


def with_ioos_qc(path: str) -> float:
    """The quarter's mean C2 with an upper limit of 16."""
    import numpy as np
    import xarray as xr
    from ioos_qc.qartod import gross_range_test

    quarter = xr.open_zarr(path).sel(time=slice("2026-05-04", "2026-08-02"))
    shares = []
    for name in (name for name in quarter.data_vars if "qartod" not in str(name)):
        values = quarter[name].load()
        passes = values.copy(data=np.asarray(gross_range_test(values.to_numpy(), (0, 16))) != 4)
        shares.append(passes.resample(time="W-MON", closed="left").mean(...).to_numpy())
    return round(float((100 * np.mean(shares, axis=0)).round(1).mean()), 1)


def run(folder: Path, small: bool) -> Iterator[Row]:
    for number, (title, shape) in enumerate(list(SHAPES.items())[: 1 if small else None]):
        store = shape.build(folder, small)
        work = new_working_folder(
            folder / "diagnose", {CTD: store.name}, zarr_url=folder, qc_lookup_url=".", may_read=[]
        )
        limits = format_limits((CTD, f"p{n}", [0, 13]) for n in range(shape.parameters))
        (work / "ctdpf_qartod_gross_range_test_values.csv").write_bytes(limits)
        (work / "config/original_expected.csv").write_text(
            f"refDes,original_p95_weekly_bytes\n{CTD},1"
        )
        rows = "".join(f"{CTD},{week},1\n" for week in window(13).weeks)
        (report := work / "results/2026-08-03").mkdir(parents=True)
        (report / "weekly_delivery.csv").write_text(f"refDes,week,delivered_bytes\n{rows}")
        command("compute_kpi", cwd=work)
        trials = [f"--limits=p{n}=0:16" for n in range(shape.parameters)]
        ours, remark = command("kpibook", "diagnose", CTD, *trials, cwd=work), ""
        if not number:
            theirs = call(with_ioos_qc, store)
            mean = next(line for line in ours.result.splitlines() if line.startswith("  Mean"))
            assert float(mean.split()[-1]) == theirs.result
            yield "xarray with ioos_qc, without start-up or a picture", theirs, ""
            remark = f"{theirs.seconds / ours.seconds:.1f} times as fast, with the same C2"
        yield f"`kpibook diagnose`, 13 weeks: {title}", ours, remark
        if not small:
            year = command("kpibook", "diagnose", CTD, "--start", "2025-08-11", cwd=work)
            yield "The same for 52 weeks", year, ""
