"""Private: adapters, the embedded runtime, and one caller above them all."""

import sys
from types import ModuleType
from typing import Any


class _CallablePackage(ModuleType):
    """This package has the name that the twin of `mario-llm models` needs, so calling it lists the models."""

    def __call__(self) -> Any:
        from mario_llm.models.catalog import list_models

        return list_models()


sys.modules[__name__].__class__ = _CallablePackage
