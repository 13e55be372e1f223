"""SentencePiece's unigram tokenizer. The library's holds this vocabulary in 300 MB, and a dict in 40."""

import base64
import json
import math
from array import array
from pathlib import Path

from tokenizers.normalizers import Precompiled

from mario_llm.base.files import json_bytes

START, END, UNKNOWN = 0, 2, 3
_WORD_START = "▁"
_LONGEST_PIECE = 16
_UNKNOWN_PENALTY = 10.0


def convert_vocabulary(tokenizer_json: Path, target: Path) -> None:
    source = json.loads(tokenizer_json.read_bytes())
    pieces, scores = zip(*source["model"]["vocab"], strict=True)
    charsmap = source["normalizer"]["precompiled_charsmap"]
    target.write_bytes(json_bytes({"pieces": pieces, "scores": scores, "charsmap": charsmap}))


class Unigram:
    def __init__(self, path: Path) -> None:
        vocabulary = json.loads(path.read_bytes())
        self._scores = array("d", vocabulary.pop("scores"))
        # Special pieces score 0. Leaving them out keeps "<s>" in a user's text plain text.
        self._ids = {piece: n for n, piece in enumerate(vocabulary["pieces"]) if self._scores[n] < 0}
        self._scores[UNKNOWN] = min(self._scores) - _UNKNOWN_PENALTY
        self._normalizer = Precompiled(base64.b64decode(vocabulary["charsmap"]))

    def ids(self, text: str) -> list[int]:
        ids: list[int] = []
        for piece in self._cut(text):
            piece_id = self._ids.get(piece, UNKNOWN)
            if piece_id != UNKNOWN or ids[-1:] != [UNKNOWN]:
                ids.append(piece_id)
        return ids

    def pieces(self, text: str) -> list[str]:
        return [piece.removeprefix(_WORD_START) for piece in self._cut(text) if piece != _WORD_START]

    def _cut(self, text: str) -> list[str]:
        words = self._normalizer.normalize_str(text).split()
        return [piece for word in words for piece in self._likeliest_cut(_WORD_START + word)]

    def _likeliest_cut(self, word: str) -> list[str]:
        best = [0.0] + [-math.inf] * len(word)
        starts = [0] * (len(word) + 1)
        for start in range(len(word)):
            for end in range(start + 1, min(start + _LONGEST_PIECE, len(word)) + 1):
                piece_id = self._ids.get(word[start:end], UNKNOWN if end == start + 1 else None)
                if piece_id is not None and (score := best[start] + self._scores[piece_id]) > best[end]:
                    best[end], starts[end] = score, start
        pieces, end = [], len(word)
        while end:
            pieces.append(word[starts[end] : end])
            end = starts[end]
        return pieces[::-1]
