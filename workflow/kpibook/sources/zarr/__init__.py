"""The zarr stores, whose flags say how much passed QARTOD."""
