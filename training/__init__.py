"""Makes `local/mario` from nothing. See training/README.md."""
