"""Static HTML pages for a run and for a comparison. See docs/viewing.md."""
