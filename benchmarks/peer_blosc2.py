"""The peer with kpibook's decoder in the place of zarr's, which has no vector code for Arm.

Few users would go so far. It shows how much of the scan's lead is only that decoder's.
"""

import runpy

import blosc2
import numcodecs
import numpy as np


class Blosc(numcodecs.Blosc):
    def decode(self, data: np.ndarray) -> np.ndarray:
        out = np.empty(int.from_bytes(data[4:8], "little"), np.uint8)
        blosc2.decompress2(data, out, nthreads=1)
        return out


if __name__ == "__main__":
    blosc2.set_releasegil(True)
    numcodecs.register_codec(Blosc)
    runpy.run_module("benchmarks.peer", run_name="__main__")
