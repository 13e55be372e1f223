"""Keep the folders of the user's machine out of a page that may be published."""

import os
import re
from pathlib import Path

from mario_llm.game.settings import PlaySettings
from mario_llm.store.run import MEMORY_FILE

_SUGGESTED_MEMORY = "mario.db"
# A path starts a word, or follows a provider as in vllm//srv/model. The // of an address is neither.
_FOLDERS = re.compile(
    r"""(?:(?<![^\s'"(=])|(?<=\w/))(?:~?/|[A-Za-z]:[\\/]|\\\\)(?:[^\\/\n'":]{1,255}[\\/]+)+"""
)


def without_folders(text: str) -> str:
    """For what a program wrote, such as an error or a server's name for its model."""
    return _FOLDERS.sub("", text)


def memory_place(folder: Path, settings: PlaySettings) -> dict[str, str]:
    """The file that a correction should go to, and whether its path starts from the run's directory."""
    if settings.memory is None and settings.learns:
        return {"path": MEMORY_FILE, "kind": "relative"}
    if settings.memory is None:
        return {"path": _SUGGESTED_MEMORY, "kind": "new"}
    folder = folder.resolve()
    memory = Path(os.path.normpath(folder / settings.memory))
    shared = next((parent for parent in (folder, *folder.parents) if memory.is_relative_to(parent)), None)
    # A way through the root, or from above the home directory, would spell out an absolute path.
    is_near = shared is not None and shared != shared.parent and shared not in Path.home().parents
    if is_near and os.access(memory, os.F_OK):
        return {"path": Path(os.path.relpath(memory, folder)).as_posix(), "kind": "relative"}
    return {"path": re.split(r"[\\/]", settings.memory)[-1], "kind": "elsewhere"}
