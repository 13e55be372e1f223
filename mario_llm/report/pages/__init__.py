"""Static HTML pages for a run and for a comparison. See docs/reference/videos-and-pages.md."""
