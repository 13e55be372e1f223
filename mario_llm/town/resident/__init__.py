"""What a resident does, a file for each box in the diagram of Park et al. `Simulation.tick` joins them."""
