"""Scale a screen and encode it as the PNG that a model is sent."""

import io

import cv2
import numpy as np
from PIL import Image

from mario_llm.game.emulator import Screen


def to_png(screen: Screen, scale: float) -> bytes:
    height, width = screen.shape[:2]
    size = (round(width * scale), round(height * scale))
    if scale.is_integer():
        image = _with_palette(screen).resize(size, Image.Resampling.NEAREST)
    else:
        # Averaging keeps thin things, such as a far enemy's outline, that dropping pixels would lose.
        image = Image.fromarray(cv2.resize(screen, size, interpolation=cv2.INTER_AREA))
    buffer = io.BytesIO()
    image.save(buffer, "PNG", compress_level=2)
    return buffer.getvalue()


def blank_like(screen: Screen) -> Screen:
    return np.full_like(screen, 128)


def _with_palette(screen: Screen) -> Image.Image:
    """The NES shows few colours at once. As a palette they encode several times faster and smaller."""
    pixels = cv2.cvtColor(screen, cv2.COLOR_RGB2RGBA).view(np.uint32).ravel()
    run_starts = np.flatnonzero(np.concatenate(([True], pixels[1:] != pixels[:-1])))
    colours, run_indices = np.unique(pixels[run_starts], return_inverse=True)
    indices = np.repeat(run_indices.astype(np.uint8), np.diff(run_starts, append=pixels.size))
    image = Image.frombytes("P", screen.shape[1::-1], indices.tobytes())
    image.putpalette(colours.view(np.uint8).reshape(-1, 4)[:, :3].tobytes())
    return image
