"""The archive copies: filling, drilling and recovering from them, and `kpibook health`."""
