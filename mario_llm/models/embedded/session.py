"""Open an ONNX graph on the CPU."""

from pathlib import Path

import onnxruntime

_FATAL_ERRORS_ONLY = 4


def open_session(path: Path, threads: int) -> onnxruntime.InferenceSession:
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = _FATAL_ERRORS_ONLY
    # A thread that spins while it waits takes the core from the thread that it waits for.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    # A memory plan is kept for every input shape, and prompts come in all lengths.
    options.enable_mem_pattern = False
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])
