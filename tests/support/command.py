"""Run `python -m mario_llm` inside this process, which saves starting Python and its libraries."""

import io
import runpy
import shlex
import sys
from contextlib import redirect_stderr, redirect_stdout
from subprocess import CompletedProcess
from unittest.mock import patch


def run_here(command):
    """`command` is what follows `mario-llm`, quoted as for a shell."""
    arguments, code = shlex.split(command), 0
    streams = [io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2)]
    argv = patch.object(sys, "argv", ["mario-llm", *arguments])
    with argv, redirect_stdout(streams[0]), redirect_stderr(streams[1]):
        try:
            runpy.run_module("mario_llm", run_name="__main__")
        except SystemExit as exit:
            code = exit.code or 0
    return CompletedProcess(arguments, code, *(stream.buffer.getvalue().decode() for stream in streams))
