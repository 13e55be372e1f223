"""Open an ONNX graph on the CPU, with the threads that the user allows."""

import ctypes
import os
import sys
from pathlib import Path

import onnxruntime

from mario_llm.base.errors import UsageError

THREADS_VARIABLE = "MARIO_LLM_THREADS"
# Decoding waits on memory, so more threads than this only add hand-over time.
_MAX_DEFAULT_THREADS = 8
_MAX_THREADS = 256
_FATAL_ERRORS_ONLY = 4


def thread_count() -> int:
    setting = os.environ.get(THREADS_VARIABLE, "").strip()
    if not setting:
        return min(os.process_cpu_count() or 1, _MAX_DEFAULT_THREADS)
    if not (setting.isdecimal() and 1 <= int(setting) <= _MAX_THREADS):
        raise UsageError(f"{THREADS_VARIABLE} is {setting!r}. Set it to a number from 1 to {_MAX_THREADS}.")
    return int(setting)


def open_session(path: Path, threads: int | None = None) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads or thread_count()
    options.log_severity_level = _FATAL_ERRORS_ONLY
    # A thread that spins while it waits takes the core from the thread that it waits for.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for every input shape, and prompts come in all lengths.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def return_freed_memory() -> None:
    """glibc keeps hundreds of freed megabytes for itself unless it is asked."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
