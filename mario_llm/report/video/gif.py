"""A looping GIF, written a frame at a time: Pillow's own writer would hold them all in memory."""

import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from mario_llm.report.video.canvas import Encoding, Pixels, put, zoomed
from mario_llm.report.video.palette import TRANSPARENT, GrowingPalette
from mario_llm.report.video.theme import HEIGHT, WIDTH

# GIF counts in hundredths of a second, and 3 frames are a whole number of them at 30, 50 or 60 a second.
_FRAME_STRIDE = 3
_HAS_256_COLOURS = 0xF7
_LOOP_FOREVER = b"!\xff\x0bNETSCAPE2.0\x03\x01\x00\x00\x00"
_KEEP_UNDER_NEXT_FRAME = 1
_TRAILER = b";"


class GifCanvas:
    def __init__(self, file: BinaryIO, encoding: Encoding) -> None:
        self._file = file
        self._zoom = encoding.gif_zoom
        self._milliseconds = 1000 * _FRAME_STRIDE // encoding.frames_a_second
        self._rgb = np.zeros((HEIGHT, WIDTH, 3), np.uint8)
        self._palette = GrowingPalette()
        self._shown = np.full(self._picture().shape[:2], TRANSPARENT, np.uint8)
        self._frames = 0
        self._write_header()

    def paste(self, x: int, y: int, rgb: Pixels, zoom: float = 1) -> None:
        put(self._rgb, x, y, zoomed(rgb, zoom))

    def add_frame(self) -> None:
        if self._frames % _FRAME_STRIDE == 0:
            self._write_changes(self._palette.indices(self._picture()))
        self._frames += 1

    def finish(self) -> None:
        self._file.write(_TRAILER)
        self._file.seek(0)
        self._write_header()  # only now is the palette whole

    def _picture(self) -> Pixels:
        return self._rgb if self._zoom == 1 else zoomed(self._rgb[:, : WIDTH - WIDTH % 3], self._zoom)

    def _write_header(self) -> None:
        height, width = self._shown.shape
        screen = struct.pack("<HHBBB", width, height, _HAS_256_COLOURS, 0, 0)
        self._file.write(b"GIF89a" + screen + self._palette.table() + _LOOP_FOREVER)

    def _write_changes(self, indices: Pixels) -> None:
        changes = np.where(indices == self._shown, np.uint8(TRANSPARENT), indices)
        self._shown = indices
        x, y, width, height = cv2.boundingRect(changes)
        patch = Image.fromarray(changes[y : y + max(1, height), x : x + max(1, width)])
        chunks = GifImagePlugin.getdata(
            patch,
            (x, y),
            duration=self._milliseconds,
            transparency=TRANSPARENT,
            disposal=_KEEP_UNDER_NEXT_FRAME,
        )
        self._file.writelines(chunks)


@contextmanager
def open_gif(path: Path, encoding: Encoding) -> Iterator[GifCanvas]:
    with path.open("wb") as file:
        canvas = GifCanvas(file, encoding)
        yield canvas
        canvas.finish()
