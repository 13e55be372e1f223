"""Two names that live in `downloads`."""

from mario_llm.llm.local.downloads import EMBEDDED_MODELS, is_folder

__all__ = ["EMBEDDED_MODELS", "is_folder"]
