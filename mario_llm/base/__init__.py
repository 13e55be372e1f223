"""Private: what every layer uses: errors, events, text, files, prompts and seeds."""
