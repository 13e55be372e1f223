"""Private: what a resident does, as in the diagram of Park et al."""
