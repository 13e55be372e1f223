"""A fast stand-in for the emulator, for training alone. No score comes from it."""
