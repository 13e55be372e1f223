"""Private: adapters, the embedded runtime, and one caller above them all."""
