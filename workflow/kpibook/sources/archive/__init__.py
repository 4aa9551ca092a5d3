"""The raw archive, whose index pages say how many bytes arrived."""
