"""Private: what is derived from a run directory."""
