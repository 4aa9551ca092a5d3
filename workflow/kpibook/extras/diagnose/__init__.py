"""`kpibook diagnose`: why an instrument's C2 is low, from the values in its store."""
