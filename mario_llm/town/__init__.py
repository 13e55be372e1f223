"""A town of generative agents (Park et al., arXiv 2304.03442)."""
