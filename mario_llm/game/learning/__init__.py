"""Private: lessons from failures, and the corrections of the user, on top of the memory core."""
