"""What only Google Colab has: secrets, Drive and downloads."""

import importlib
import os
import sys
from pathlib import Path
from types import ModuleType

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.models.endpoint import read_variable
from mario_llm.models.providers import load_providers

DRIVE = Path("/content/drive")


def in_colab() -> bool:
    return "google.colab" in sys.modules  # its kernel imports it at the start


def drive_folder() -> Path:
    """It exists only while Drive is mounted."""
    return DRIVE / "MyDrive" / "mario-llm"


def mount_drive() -> None:
    if not in_colab():
        raise UsageError("Google Drive can be mounted only in Colab. Switch it off to keep the runs here.")
    try:
        _colab("drive").mount(str(DRIVE))
    except Exception as error:
        raise UsageError(
            f"Google Drive was not mounted ({one_line(str(error), 200)}). Allow the access, or switch it off."
        ) from error


def load_key(provider_name: str) -> None:
    """Put this one provider's secret into the environment, where a key that is already set stands in."""
    provider = load_providers().get(provider_name)
    if not in_colab() or provider is None or not (name := provider.key_variable):
        return
    userdata = _colab("userdata")
    try:
        os.environ[name] = userdata.get(name)
        return
    except userdata.SecretNotFoundError:
        problem = f"There is no secret {name}. Add it under the key icon at the left"
    except userdata.NotebookAccessError:
        problem = f"This notebook may not read the secret {name}. Allow it under the key icon at the left"
    except userdata.TimeoutException:
        problem = f"Colab gave no answer for the secret {name}. Keep its tab open, or set that variable"
    if provider.paid and not read_variable(name):
        raise UsageError(f"{problem}, and run the cell again.")


def download(path: Path) -> None:
    _colab("files").download(str(path))


def _colab(name: str) -> ModuleType:
    return importlib.import_module(f"google.colab.{name}")
