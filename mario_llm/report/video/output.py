"""Open a video's file by its suffix, and report the progress of its frames."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from mario_llm.base.errors import UsageError
from mario_llm.base.events import Listener, Working
from mario_llm.base.files import replacing
from mario_llm.report.video.canvas import Canvas, Encoding
from mario_llm.report.video.gif import open_gif
from mario_llm.report.video.mp4 import open_mp4
from mario_llm.report.video.theme import HEIGHT, WIDTH
from mario_llm.report.video.widgets import blank

TASK = "Rendering the video"
_FRAMES_BETWEEN_EVENTS = 30


def counting(frames: int, on_event: Listener) -> Iterator[int]:
    for frame in range(frames):
        if frame % _FRAMES_BETWEEN_EVENTS == 0:
            on_event(Working(TASK, frame, frames))
        yield frame


@contextmanager
def writing(out: Path, encoding: Encoding, stamp: str = "") -> Iterator[Canvas]:
    suffix = out.suffix.lower()
    if suffix not in (".mp4", ".gif"):
        raise UsageError(f"Can't write a video as {out}. Give --out a name that ends in .mp4 or .gif.")
    try:
        if out.is_dir():
            raise UsageError(f"{out} is a directory. Give --out the name of a file.")
        if not out.parent.exists():
            out.parent.mkdir(parents=True)
        with replacing(out) as scratch:
            scratch.touch()  # FFmpeg opens its file only when it has frames to write
            opening = open_mp4(scratch, encoding, stamp) if suffix == ".mp4" else open_gif(scratch, encoding)
            with opening as canvas:
                canvas.paste(0, 0, np.asarray(blank(WIDTH, HEIGHT)))
                yield canvas
    except OSError as error:
        raise UsageError(f"Can't write {out}: {error.strerror or error}. Choose another --out.") from error
