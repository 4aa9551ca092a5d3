"""Speed and memory on synthetic data at the real sizes. Run with `make bench`."""
