"""A made-up observatory for the demo, the tests and the benchmarks. Its data are synthetic."""
