"""Private: the run directory."""
