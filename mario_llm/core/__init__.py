"""Private: what every layer uses: the run directory, errors, events, text, files and prompts."""
