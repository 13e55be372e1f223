"""Private: the emulator, protocols, players and the episode loop."""
