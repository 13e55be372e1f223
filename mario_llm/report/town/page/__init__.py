"""The replay page of a town."""
