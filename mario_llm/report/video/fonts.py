"""Find a font for each character, without any from the system."""

import importlib.util
import os
from functools import cache, lru_cache
from pathlib import Path

from PIL import ImageFont
from PIL.ImageFont import FreeTypeFont

from mario_llm.base.errors import UsageError
from mario_llm.base.paths import as_path

FONT_VARIABLE = "MARIO_LLM_FONT"
_NEVER_A_CHARACTER = "\U0010ffff"
_PROBE_SIZE = 24


def font_files(bold: bool) -> tuple[Path, ...]:
    """In the order tried. The user's font precedes the Japanese one, so that it can serve Chinese."""
    western = "mpl-data/fonts/ttf/" + ("DejaVuSans-Bold.ttf" if bold else "DejaVuSans.ttf")
    return _shipped("matplotlib", western), *_users_font(), _shipped("matplotlib_fontja", "fonts/ipaexg.ttf")


@cache
def _shipped(package: str, name: str) -> Path:
    # Importing either package is slow, and one of them changes matplotlib's settings.
    spec = importlib.util.find_spec(package)
    if spec is None or spec.origin is None or not (Path(spec.origin).parent / name).is_file():
        raise UsageError(f"The video needs the font {name} of the package {package}. Reinstall mario-llm.")
    return Path(spec.origin).parent / name


def _users_font() -> tuple[Path, ...]:
    name = os.environ.get(FONT_VARIABLE)
    if not name:
        return ()
    path = as_path(name)
    try:
        load_font(path, _PROBE_SIZE)
    except OSError:
        raise UsageError(
            f"{FONT_VARIABLE} names {path}, which can't be read as a font. Name a .ttf, .otf or .ttc file."
        ) from None
    return (path,)


@cache
def load_font(path: Path, size: int) -> FreeTypeFont:
    return ImageFont.FreeTypeFont(path, size)


@lru_cache(maxsize=8192)
def font_for(character: str, files: tuple[Path, ...]) -> Path | None:
    """The first font that draws the character as something other than its box for a missing glyph."""
    for path in files:
        if _look(path, character) != _look(path, _NEVER_A_CHARACTER):
            return path
    return None


def _look(path: Path, character: str) -> tuple[float, bytes]:
    font = load_font(path, _PROBE_SIZE)
    return font.getlength(character), bytes(font.getmask(character))
