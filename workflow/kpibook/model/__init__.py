"""What every layer shares: the metrics, the tables' columns and the working folder's paths."""
