"""Private: whoever holds the controller."""
