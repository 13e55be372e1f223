"""The picture that a video file is written from, one frame after another."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Protocol

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

type Pixels = NDArray[np.uint8]


@dataclass(frozen=True, kw_only=True)
class Encoding:
    """What suits one kind of picture. A GIF keeps every third frame."""

    frames_a_second: int
    rate_factor: int
    """x264's: the lower, the finer."""
    most_kilobits_a_second: int
    gif_zoom: float = 1


class Canvas(Protocol):
    """Keeps its picture between frames, so only what changed is pasted."""

    def paste(self, x: int, y: int, rgb: Pixels, zoom: float = 1) -> None:
        """The place and the zoomed size must be even."""

    def add_frame(self) -> None: ...


class Slot[**P]:
    """A place on the canvas that is drawn again only when what it shows has changed."""

    def __init__(self, canvas: Canvas, x: int, y: int, draw: Callable[P, Image.Image]) -> None:
        self._canvas, self._x, self._y, self._draw = canvas, x, y, draw
        self._shown: Hashable = None

    def show(self, *args: P.args, **kwargs: P.kwargs) -> None:
        content = (args, tuple(kwargs.items()))
        if content != self._shown:
            self._shown = content
            self._canvas.paste(self._x, self._y, np.asarray(self._draw(*args, **kwargs)))


def zoomed(pixels: Pixels, zoom: float) -> Pixels:
    """Pixels stay square blocks. At a fractional zoom only those that straddle an edge are blended."""
    if zoom == 1:
        return pixels
    size = (round(pixels.shape[1] * zoom), round(pixels.shape[0] * zoom))
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA), np.uint8)


def put(target: Pixels, x: int, y: int, pixels: Pixels) -> None:
    target[y : y + pixels.shape[0], x : x + pixels.shape[1]] = pixels
