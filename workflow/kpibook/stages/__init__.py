"""What each notebook calls: the edges at which the pure layers meet the working folder."""
