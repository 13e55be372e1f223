"""`Interrupted`, for those who import it from here."""

from mario_llm.core.errors import Interrupted

__all__ = ["Interrupted"]
