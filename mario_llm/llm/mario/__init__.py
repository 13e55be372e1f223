"""`local/mario`, the model that `training/` makes: eyes, a policy and a small language model."""
