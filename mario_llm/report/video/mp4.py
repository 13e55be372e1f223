"""H.264 for a browser. The picture is kept in YUV, so that only what changes is converted."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
import cv2
import numpy as np
from av.container import OutputContainer

from mario_llm.report.video.canvas import Encoding, Pixels, put, zoomed
from mario_llm.report.video.theme import HEIGHT, WIDTH

# BT.709 in limited range. OpenCV's own conversion is BT.601, which players don't expect of HD.
_LUMA = np.array([0.2126, 0.7152, 0.0722])
_RGB_TO_YUV = np.array(
    [
        [*_LUMA * 219 / 255, 16],
        [*((0, 0, 1) - _LUMA) / (1 - _LUMA[2]) * 112 / 255, 128],
        [*((1, 0, 0) - _LUMA) / (1 - _LUMA[0]) * 112 / 255, 128],
    ]
)
_COLOUR_TAGS = {"colorspace": "bt709", "color_primaries": "bt709", "color_trc": "bt709", "color_range": "tv"}
# Tools made for camera footage cost time here, and only soften pixel art and text.
_X264 = {
    "preset": "superfast",
    "x264-params": (
        "bframes=0:weightp=0:scenecut=0:aq-mode=0:psy=0:no-deblock=1:"
        "me=hex:partitions=p8x8,i4x4:chroma-qp-offset=-3"
    ),
}
# Frame threads encode while this thread emulates and draws. Each holds frames, so they are few.
_ENCODER_THREADS = 3
_FRAMES_BETWEEN_KEYFRAMES = 240


class Mp4Canvas:
    def __init__(self, container: OutputContainer, encoding: Encoding) -> None:
        kilobits = encoding.most_kilobits_a_second
        options = _X264 | _COLOUR_TAGS | {"maxrate": f"{kilobits}k", "bufsize": f"{2 * kilobits}k"}
        options |= {"crf": str(encoding.rate_factor), "g": str(_FRAMES_BETWEEN_KEYFRAMES)}
        self._container = container
        self._stream = container.add_stream("libx264", rate=encoding.frames_a_second, options=options)
        codec = self._stream.codec_context
        codec.width, codec.height, codec.pix_fmt = WIDTH, HEIGHT, "yuv420p"
        codec.thread_type, codec.thread_count = "FRAME", _ENCODER_THREADS
        self._planes = np.zeros((HEIGHT * 3 // 2, WIDTH), np.uint8)
        self._y = self._planes[:HEIGHT]
        self._u, self._v = self._planes[HEIGHT:].reshape(2, HEIGHT // 2, WIDTH // 2)
        self._frames = 0

    def paste(self, x: int, y: int, rgb: Pixels, zoom: float = 1) -> None:
        luma, blue, red = (np.asarray(p, np.uint8) for p in cv2.split(cv2.transform(rgb, _RGB_TO_YUV)))
        put(self._y, x, y, zoomed(luma, zoom))
        put(self._u, x // 2, y // 2, zoomed(blue, zoom / 2))
        put(self._v, x // 2, y // 2, zoomed(red, zoom / 2))

    def add_frame(self) -> None:
        # No copy is needed: x264 takes its own before `encode` returns.
        frame = av.VideoFrame.from_numpy_buffer(self._planes, format="yuv420p")
        frame.pts = self._frames
        self._frames += 1
        self._container.mux(self._stream.encode(frame))

    def finish(self) -> None:
        self._container.mux(self._stream.encode(None))


@contextmanager
def open_mp4(path: Path, encoding: Encoding, stamp: str) -> Iterator[Mp4Canvas]:
    # FFmpeg would take what precedes a colon in a relative path for a protocol.
    with av.open(str(path.absolute()), "w", "mp4", container_options={"movflags": "+faststart"}) as container:
        container.metadata["comment"] = stamp
        canvas = Mp4Canvas(container, encoding)
        yield canvas
        canvas.finish()


def read_stamp_and_rate(path: Path) -> tuple[str, int]:
    """Empty and 0 if the file is missing or is no video in MP4. A file may also lack a stamp."""
    try:
        with path.open("rb") as file, av.open(file, "r", "mp4") as container:
            rate = container.streams.video[0].average_rate
            return container.metadata.get("comment", ""), round(float(rate or 0))
    except (OSError, UnicodeError, IndexError, av.FFmpegError):
        return "", 0
