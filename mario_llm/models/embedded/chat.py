"""The official chat templates, written as tokens so that no text can pose as a special token."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tokenizers import Tokenizer

from mario_llm.base.text import sendable
from mario_llm.models.embedded.layout import TOKENIZER
from mario_llm.models.embedded.vision import Picture
from mario_llm.models.types import Image, Message

type Item = int | Picture
"""A token, or a picture that fills several positions."""

_SMOLLM_SYSTEM = Message("system", ("You are a helpful AI assistant named SmolLM, trained by Hugging Face",))


@dataclass(frozen=True)
class _Special:
    token: str


type _Piece = str | _Special | Image


class ChatTemplate:
    def __init__(self, folder: Path, vision: bool) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self._tokenizer.encode_special_tokens = True
        self._pieces = _smolvlm_pieces if vision else _smollm_pieces
        self.end_token = self._special("<end_of_utterance>" if vision else "<|im_end|>")
        self.line_break = self._encode("\n")[0]
        self.reply_opening = " " if vision else ""
        """What the model was trained to write between the prompt and its first word."""

    def render(self, messages: Sequence[Message]) -> list[Item]:
        """The prompt that asks for the assistant's next turn."""
        items: list[Item] = []
        # Neighbouring texts are encoded as one, because a token can span their border.
        for is_text, pieces in itertools.groupby(
            self._pieces(messages), lambda piece: isinstance(piece, str)
        ):
            if is_text:
                items += self._encode("".join(map(str, pieces)))
                continue
            for piece in pieces:
                if isinstance(piece, Image):
                    items.append(Picture.of(piece))
                elif isinstance(piece, _Special):
                    items.append(self._special(piece.token))
        return items

    def _special(self, token: str) -> int:
        number = self._tokenizer.token_to_id(token)
        assert number is not None
        return int(number)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(sendable(text), add_special_tokens=False).ids)


def positions_in(items: Sequence[Item]) -> int:
    return sum(item.tokens if isinstance(item, Picture) else 1 for item in items)


def _smolvlm_pieces(messages: Sequence[Message]) -> Iterator[_Piece]:
    image_border = _Special("<fake_token_around_image>")
    yield _Special("<|im_start|>")
    for message in messages:
        opens_with_image = bool(message.parts) and isinstance(message.parts[0], Image)
        yield message.role.capitalize() + (":" if opens_with_image else ": ")
        for part in message.parts:
            if isinstance(part, Image):
                yield from (image_border, _Special("<global-img>"), part, image_border)
            else:
                yield part
        yield from (_Special("<end_of_utterance>"), "\n")
    yield "Assistant:"


def _smollm_pieces(messages: Sequence[Message]) -> Iterator[_Piece]:
    if messages and messages[0].role != "system":
        messages = [_SMOLLM_SYSTEM, *messages]
    for message in messages:
        yield from (
            _Special("<|im_start|>"),
            f"{message.role}\n",
            *message.parts,
            _Special("<|im_end|>"),
            "\n",
        )
    yield from (_Special("<|im_start|>"), "assistant\n")
