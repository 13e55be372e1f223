"""Bring the arguments of the public functions into one shape."""

from mario_llm.core.run import open_run as open_run
from mario_llm.core.settings import listed

listed_models = listed
