"""Readers of the catalog, the raw archive and the zarr stores. Nothing else touches a source."""
