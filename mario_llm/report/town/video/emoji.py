"""Emoji in colour, where the system has a font for them. The wheel has none."""

import os
from functools import cache, lru_cache
from pathlib import Path

from PIL import Image, ImageDraw
from PIL.ImageFont import FreeTypeFont

# Bitmap fonts load only at a size that they hold.
_SIZES = (109, 96, 160)
_FONTS = (
    "/usr/share/fonts/truetype/noto/NotoColorEmoji.ttf",
    "/usr/share/fonts/noto/NotoColorEmoji.ttf",
    "/usr/share/fonts/google-noto-emoji/NotoColorEmoji.ttf",
    "/usr/share/fonts/google-noto-color-emoji-fonts/NotoColorEmoji.ttf",
    "/System/Library/Fonts/Apple Color Emoji.ttc",
    os.path.expandvars("${WINDIR}/Fonts/seguiemj.ttf"),
)
_NEVER_A_CHARACTER = "\U0010ffff"
_LONGEST_SEQUENCE = 12


@cache
def system_font() -> FreeTypeFont | None:
    for path in filter(Path.is_file, map(Path, _FONTS)):
        for size in _SIZES:
            try:
                return FreeTypeFont(path, size)
            except OSError:
                continue
    return None


def emoji(text: str, size: int) -> Image.Image | None:
    """A square with a clear background. None if there is no font, or the text is no emoji of it."""
    font = system_font()
    return None if font is None or not text else _drawn(font, text[:_LONGEST_SEQUENCE], size)


@lru_cache(maxsize=512)
def _drawn(font: FreeTypeFont, text: str, size: int) -> Image.Image | None:
    first = _glyph(font, text[0])
    if text[0].isascii() or first is None or first == _glyph(font, _NEVER_A_CHARACTER):
        return None
    # Several emoji, or a sequence that this font or Pillow can't join, are cut to the first.
    is_one = font.getlength(text) <= 1.2 * font.getlength(text[0])
    picture = (_glyph(font, text) if is_one else None) or first
    side = max(picture.size)
    square = picture.crop(
        (x := (picture.width - side) // 2, y := (picture.height - side) // 2, x + side, y + side)
    )
    return square.resize((size, size), Image.Resampling.LANCZOS)


def _glyph(font: FreeTypeFont, text: str) -> Image.Image | None:
    side = 2 * round(font.size)
    image = Image.new("RGBA", (side, side))
    ImageDraw.Draw(image).text((side // 2, side // 2), text, font=font, anchor="mm", embedded_color=True)
    return image.crop(box) if (box := image.getbbox()) else None
