"""The video of a town."""
