"""Call the Python twin of a command that makes or resumes a run."""

from collections.abc import Callable
from typing import Any

import mario_llm


def call_twin(twin: Callable[..., Any], flags: dict[str, Any], **more: Any) -> Any:
    """The twin takes the flags by their names. Ctrl-C gives the result so far."""
    arguments = {name: value for name, value in flags.items() if name not in ("as_json", "debug")}
    try:
        return twin(**arguments | more)
    except mario_llm.Interrupted as interruption:
        return interruption.result
