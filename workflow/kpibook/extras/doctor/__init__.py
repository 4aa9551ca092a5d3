"""`kpibook doctor`: try the config and each source with a few requests, and capture nothing."""
