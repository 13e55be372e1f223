"""`hf/ORG/NAME`: any transformers chat model. `names`, `extra` and `files` load without torch."""
