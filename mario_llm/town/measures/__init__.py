"""Private: what is measured on a town."""
