"""`hf/ORG/NAME`: any transformers chat model. `names` and `files` load without torch."""
