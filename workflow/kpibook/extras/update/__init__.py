"""`kpibook update`: what is due on a day, and keeping the results in git."""
