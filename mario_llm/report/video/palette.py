"""One palette for a whole GIF, filled as colours turn up. Nothing is dithered, so nothing shimmers."""

import cv2
import numpy as np

from mario_llm.report.video.canvas import Pixels

TRANSPARENT = 0
_SIZE = 256
_COMMON_PIXELS = 100
# Rare colours, the soft edges of letters, must leave room for those of a later area.
_ROOM_FOR_RARE = 170
_CLOSE_ENOUGH = 20


class GrowingPalette:
    def __init__(self) -> None:
        self._colours = np.zeros((_SIZE, 3), np.int32)
        self._used = TRANSPARENT + 1
        self._index_of = np.zeros(1 << 24, np.uint8)

    def indices(self, rgb: Pixels) -> Pixels:
        """Never TRANSPARENT."""
        keys = cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA).view("<u4")[..., 0] & 0xFFFFFF
        indices: Pixels = self._index_of.take(keys)
        if not indices.all():
            unseen = indices == TRANSPARENT
            new_keys, counts = np.unique(keys[unseen], return_counts=True)
            for place in np.argsort(-counts):
                self._learn(int(new_keys[place]), common=counts[place] >= _COMMON_PIXELS)
            indices[unseen] = self._index_of.take(keys[unseen])
        return indices

    def table(self) -> bytes:
        return self._colours.astype(np.uint8).tobytes()

    def _learn(self, key: int, common: bool) -> None:
        colour = np.array(tuple(key.to_bytes(3, "little")))
        distances = np.linalg.norm(self._colours[1 : self._used] - colour, axis=1)
        distinct = distances.min(initial=np.inf) > _CLOSE_ENOUGH
        if (common and self._used < _SIZE) or (distinct and self._used < _ROOM_FOR_RARE):
            self._colours[self._used] = colour
            self._index_of[key] = self._used
            self._used += 1
        else:
            self._index_of[key] = 1 + distances.argmin()
