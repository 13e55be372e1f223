"""The optional packages, and how to get them."""

import os
import sys
from importlib.util import find_spec

from mario_llm.base.errors import UsageError

# By their own names: mario-llm is not on PyPI, so `pip install mario-llm[hf]` would fetch a stranger's code.
EXTRAS = {
    "cluster": ("distributed>=2025.5",),
    "hf": ("accelerate>=1.1", "num2words>=0.5", "torch>=2.8", "torchvision>=0.23", "transformers>=5.15,<6"),
}


def require_extra(extra: str, needed_by: str) -> None:
    names = (requirement.partition(">")[0] for requirement in EXTRAS[extra])
    if missing := [name for name in names if find_spec(name) is None]:
        problem = f"{needed_by} needs the {extra} extra, and {missing[0]} is missing."
        raise UsageError(f"{problem} Run:\n{_install_command(extra)}")


def _install_command(extra: str) -> str:
    # An environment that uv made has no pip. `uv run` says where uv is, which may be off the PATH.
    python, uv = (f'"{path}"' if " " in path else path for path in (sys.executable, os.getenv("UV", "uv")))
    installer = f"{python} -m pip install" if find_spec("pip") else f"{uv} pip install --python {python}"
    return " ".join([installer, *(f'"{requirement}"' for requirement in EXTRAS[extra])])
