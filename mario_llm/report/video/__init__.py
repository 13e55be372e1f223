"""Videos of runs, made from the run directory alone. Start at `render`."""
