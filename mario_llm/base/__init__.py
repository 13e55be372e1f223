"""Private: errors, text files, prompts and seeds, which every layer uses."""
