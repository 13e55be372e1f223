"""Where a model runs, and in which type of number."""

import os
from dataclasses import dataclass

import psutil
import torch

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.models.resources import THREADS_VARIABLE, thread_count

DTYPE_VARIABLE = "MARIO_LLM_DTYPE"
_DTYPES = ("float32", "bfloat16", "float16")
_FIRST_GPU_WITH_BFLOAT16 = (8, 0)


@dataclass(frozen=True)
class Hardware:
    device: str
    dtype: str
    memory_bytes: int

    @property
    def name(self) -> str:
        return "CPU" if self.device == "cpu" else "GPU"


def choose_hardware() -> Hardware:
    chosen = os.environ.get(DTYPE_VARIABLE, "").strip().lower()
    if chosen and chosen not in _DTYPES:
        raise UsageError(f"{DTYPE_VARIABLE} is {one_line(chosen, 40)!r}. It takes {', '.join(_DTYPES)}.")
    if os.environ.get(THREADS_VARIABLE):
        torch.set_num_threads(thread_count())
    if torch.cuda.is_available():
        gpu = torch.cuda.get_device_properties()
        # Not is_bf16_supported(), which counts the slow emulation on a T4.
        dtype = "bfloat16" if (gpu.major, gpu.minor) >= _FIRST_GPU_WITH_BFLOAT16 else "float16"
        return Hardware("cuda", chosen or dtype, gpu.total_memory)
    if torch.backends.mps.is_available():
        return Hardware("mps", chosen or "float16", psutil.virtual_memory().total)
    return Hardware("cpu", chosen or "float32", psutil.virtual_memory().total)


def is_out_of_memory(error: Exception) -> bool:
    """Only CUDA has an error class for it."""
    phrases = ("out of memory", "can't allocate memory", "cannot allocate memory")
    return isinstance(error, MemoryError) or any(phrase in str(error).lower() for phrase in phrases)


def empty_cache(hardware: Hardware) -> None:
    if hardware.device != "cpu":
        getattr(torch, hardware.device).empty_cache()
