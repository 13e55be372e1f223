"""A town's report, replay page and video."""
