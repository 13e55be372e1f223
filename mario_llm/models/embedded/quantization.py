"""Weights in int8.

The CPU's fastest integer product allows only one scale for a whole row, which a few huge features would use
up. So for it, weights and activations both go through the same Hadamard rotation, which spreads each feature
over its neighbours and leaves their product as it was.
"""

import functools
import random

import numpy as np
from numpy.typing import NDArray

from mario_llm.models.embedded.weights import Floats

ROTATION_WIDTH = 64
_ROWS_AT_ONCE = 1024


def _rotation() -> Floats:
    hadamard = functools.reduce(np.kron, [np.array([[1, 1], [1, -1]])] * (ROTATION_WIDTH.bit_length() - 1))
    # Without mixed signs, features that share an offset would pile it up in one place.
    chance = random.Random(0)
    signs = np.array([[1 if chance.random() < 0.5 else -1] for _ in range(ROTATION_WIDTH)])
    return np.asarray(signs * hadamard / ROTATION_WIDTH**0.5, np.float32)


ROTATION = _rotation()


def quantize_rotated(weight: Floats) -> tuple[NDArray[np.int8], Floats]:
    """The rotated levels, with inputs as rows, and a scale for each output."""
    levels = np.empty(weight.shape[::-1], np.int8)
    scales = np.empty(len(weight), np.float32)
    for start in range(0, len(weight), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        rotated = (weight[rows].reshape(-1, ROTATION_WIDTH) @ ROTATION).reshape(-1, weight.shape[1])
        # AVX2 adds neighbouring products in 16 bits, which holds 255 * 128. So each pair's sum must fit too.
        pairs = rotated[:, 0::2] + rotated[:, 1::2]
        peaks = np.maximum(np.abs(rotated).max(axis=1), np.abs(pairs).max(axis=1))
        scales[rows] = np.maximum(peaks / 127, 1e-12)
        levels[:, rows] = np.rint(rotated / scales[rows, None]).T
    return levels, scales
