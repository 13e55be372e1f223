"""The threads and memory that a model in this process takes."""

import ctypes
import os
import sys

from mario_llm.base.errors import UsageError

THREADS_VARIABLE = "MARIO_LLM_THREADS"
# Decoding waits on memory, so more threads than this only add hand-over time.
_MAX_DEFAULT_THREADS = 8
_MAX_THREADS = 256


def thread_count() -> int:
    setting = os.environ.get(THREADS_VARIABLE, "").strip()
    if not setting:
        return min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
        raise UsageError(f"{THREADS_VARIABLE} is {setting!r}. Set it to a number from 1 to {_MAX_THREADS}.")
    return int(setting)


def return_freed_memory() -> None:
    """glibc keeps hundreds of freed megabytes for itself unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
