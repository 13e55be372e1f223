"""Watch, teach and compare vision language models playing Super Mario Bros.

The names in `__all__` are the public API. Every submodule but `env` is private, and may change.
"""

import ast
import importlib
from pathlib import Path
from typing import Any

# The stub says where each name lives. It is loaded on first use, so that importing the package costs nothing.
_STUB = ast.parse(Path(__file__).with_suffix(".pyi").read_bytes()).body
_HOMES = {it.name: line.module for line in _STUB if isinstance(line, ast.ImportFrom) for it in line.names}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    name = "list_models" if name == "models" else name
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "models"]
