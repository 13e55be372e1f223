"""Private: the comparison. Its plan, schedule and statistics."""
