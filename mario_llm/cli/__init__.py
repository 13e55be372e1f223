"""Private: parse, call the API, print."""
