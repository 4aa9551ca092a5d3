"""Questions asked of finished cells: do they add up, why, what changed, what needs attention."""
