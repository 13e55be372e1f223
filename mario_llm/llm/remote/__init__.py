"""Private: hosted models and servers: providers, wire formats and failures."""
