"""`local/NAME`: a small model on onnxruntime, from a chat's messages to the logits of its reply."""

import hashlib
import itertools
import json
import math
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import PIL.Image
from numpy.typing import NDArray
from tokenizers import Tokenizer

from mario_llm.core.events import Listener, ignore
from mario_llm.core.text import sendable
from mario_llm.llm.local import runtime
from mario_llm.llm.local.downloads import EMBEDDED_MODELS, converted_folder
from mario_llm.llm.local.in_process import (
    InProcessModel,
    SchemaWriter,
    Written,
    decode_png,
    return_freed_memory,
    thread_count,
)
from mario_llm.llm.local.runtime import MAX_IMAGE_SIDE, PATCH_SIDE, PATCHES_PER_TOKEN_SIDE, Floats
from mario_llm.llm.types import Image, Message, ModelOptions, Request

type Item = int | Picture
"""A token, or a picture that fills several positions."""
type _Piece = str | Item

SOURCE_FILES = ("config.json", "tokenizer.json", "model.safetensors")

_SMOLLM_SYSTEM = Message("system", ("You are a helpful AI assistant named SmolLM, trained by Hugging Face",))
_MIN_CHUNK = 16
_MAX_CHUNK = 64
_TOKEN_SIDE = PATCH_SIDE * PATCHES_PER_TOKEN_SIDE
# 260 frames of 512 px for the 500M model, or four times as many of 256 px.
_REMEMBERED_BYTES = 32_000_000


@dataclass(frozen=True)
class Picture:
    """An image in a prompt. Two are equal if their bytes are."""

    digest: bytes
    side: int
    """The side of the square that the encoder sees."""
    png: bytes = field(compare=False, repr=False)

    @classmethod
    def of(cls, image: Image) -> Self:
        longest = max(decode_png(image.png).size)
        side = min(math.ceil(longest / _TOKEN_SIDE) * _TOKEN_SIDE, MAX_IMAGE_SIDE)
        return cls(hashlib.sha256(image.png).digest(), side, image.png)

    @property
    def tokens(self) -> int:
        return (self.side // _TOKEN_SIDE) ** 2


class VisionEncoder:
    """Remembers the latest pictures, since a deterministic game shows the same frames again and again."""

    def __init__(self, folder: Path, threads: int) -> None:
        self._session = runtime.open_session(folder / runtime.VISION, threads)
        self._remembered: OrderedDict[bytes, NDArray[np.float16]] = OrderedDict()

    def embed(self, picture: Picture) -> Floats:
        if picture.digest not in self._remembered:
            (embeddings,) = self._session.run(None, _inputs(picture))
            # A new picture is rounded too, so that remembering one changes no reply.
            self._remembered[picture.digest] = embeddings.astype(np.float16)
            while sum(entry.nbytes for entry in self._remembered.values()) > _REMEMBERED_BYTES:
                self._remembered.popitem(last=False)
        self._remembered.move_to_end(picture.digest)
        return self._remembered[picture.digest].astype(np.float32)


def _inputs(picture: Picture) -> dict[str, NDArray[Any]]:
    square = decode_png(picture.png).resize((picture.side, picture.side), PIL.Image.Resampling.LANCZOS)
    pixels = np.asarray(square, np.float32) / 127.5 - 1
    across, trained_across = picture.side // PATCH_SIDE, MAX_IMAGE_SIDE // PATCH_SIDE
    patches = pixels.reshape(across, PATCH_SIDE, across, PATCH_SIDE, 3).transpose(0, 2, 4, 1, 3)
    # A smaller square takes its positions evenly from the full grid.
    steps = np.arange(across, dtype=np.int64) * trained_across // across
    positions = steps[:, None] * trained_across + steps
    return {"patches": _in_token_order(patches), "positions": _in_token_order(positions)[..., 0]}


def _in_token_order(grid: NDArray[Any]) -> NDArray[Any]:
    """List the patches of each token together. Attention ignores order, so this is the pixel shuffle."""
    tokens_across = len(grid) // PATCHES_PER_TOKEN_SIDE
    split = grid.reshape(tokens_across, PATCHES_PER_TOKEN_SIDE, tokens_across, PATCHES_PER_TOKEN_SIDE, -1)
    return split.swapaxes(1, 2).reshape(1, len(grid) ** 2, -1)


class ChatTemplate:
    """The official ones, written as tokens so that no text can pose as a special token."""

    def __init__(self, folder: Path, vision: bool) -> None:
        self._tokenizer = Tokenizer.from_file(str(folder / runtime.TOKENIZER))
        self._tokenizer.encode_special_tokens = True
        self._vision = vision
        self._start_token = self._special("<|im_start|>")
        self.end_token = self._special("<end_of_utterance>" if vision else "<|im_end|>")
        self.line_break = self._encode("\n")[0]
        self.reply_opening = " " if vision else ""
        """What the model was trained to write between the prompt and its first word."""

    def render(self, messages: Sequence[Message]) -> list[Item]:
        """The prompt that asks for the assistant's next turn."""
        items: list[Any] = []
        chat = self._smolvlm_pieces(messages) if self._vision else self._smollm_pieces(messages)
        # Neighbouring texts are encoded as one, because a token can span their border.
        for is_text, run in itertools.groupby(chat, lambda piece: isinstance(piece, str)):
            pieces = list(run)
            items += self._encode("".join(map(str, pieces))) if is_text else pieces
        return items

    def _smolvlm_pieces(self, messages: Sequence[Message]) -> Iterator[_Piece]:
        border, whole = map(self._special, ("<fake_token_around_image>", "<global-img>"))
        yield self._start_token
        for message in messages:
            opens_with_image = bool(message.parts) and isinstance(message.parts[0], Image)
            yield message.role.capitalize() + (":" if opens_with_image else ": ")
            for part in message.parts:
                yield from (border, whole, Picture.of(part), border) if isinstance(part, Image) else (part,)
            yield from (self.end_token, "\n")
        yield "Assistant:"

    def _smollm_pieces(self, messages: Sequence[Message]) -> Iterator[_Piece]:
        if messages and messages[0].role != "system":
            messages = [_SMOLLM_SYSTEM, *messages]
        for message in messages:
            text = "".join(part for part in message.parts if isinstance(part, str))
            yield from (self._start_token, f"{message.role}\n{text}", self.end_token, "\n")
        yield from (self._start_token, "assistant\n")

    def _special(self, token: str) -> int:
        number = self._tokenizer.token_to_id(token)
        assert number is not None
        return int(number)

    def _encode(self, text: str) -> list[int]:
        return list(self._tokenizer.encode(sendable(text), add_special_tokens=False).ids)


def _positions_in(items: Sequence[Item]) -> int:
    return sum(item.tokens if isinstance(item, Picture) else 1 for item in items)


class Engine:
    """From a prompt to the logits of the next token, reusing what the last prompt shared.

    Rounding depends on which positions are computed together. So a prompt is cut into chunks by its
    content alone, and only whole chunks are reused: warm or cold, the same sums are done in the same order.
    """

    def __init__(self, folder: Path, vision: bool, threads: int) -> None:
        self._decoder = runtime.Decoder(folder, threads)
        self._vision = VisionEncoder(folder, threads) if vision else None
        self.shape = self._decoder.shape
        self.template = ChatTemplate(folder, vision)
        self._table = runtime.EmbeddingTable(folder / runtime.EMBEDDINGS, self.shape.width)
        self._cached_chunks: list[list[Item]] = []
        self._length = 0

    def start(self, prompt: Sequence[Item]) -> Floats:
        """The logits of the token that follows `prompt`."""
        *leading, last = self._chunks(prompt)
        pairs = zip(leading, self._cached_chunks, strict=False)
        shared = sum(1 for _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
        del self._cached_chunks[shared:]
        self._length = sum(map(_positions_in, self._cached_chunks))
        for chunk in leading[shared:]:
            self._read(chunk, want_logits=False)
            self._cached_chunks.append(chunk)
        return self._read(last, want_logits=True)

    def extend(self, tokens: Sequence[int]) -> Floats:
        """The logits of the token that follows the prompt, all earlier extensions and `tokens`."""
        return self._read(tokens, want_logits=True)

    def _chunks(self, prompt: Sequence[Item]) -> list[list[Item]]:
        """Cut where prompts tend to start differing: before a picture and after a line."""
        chunks: list[list[Item]] = [[]]
        for item in prompt:
            chunk = chunks[-1]
            ends_line = len(chunk) >= _MIN_CHUNK and chunk[-1] == self.template.line_break
            if ends_line or len(chunk) >= _MAX_CHUNK or (chunk and isinstance(item, Picture)):
                chunks.append([])
            chunks[-1].append(item)
        return chunks

    def _read(self, chunk: Sequence[Item], want_logits: bool) -> Floats:
        """A picture can only be the first item of `chunk`."""
        embeddings = self._table.rows([item for item in chunk if isinstance(item, int)])
        if isinstance(chunk[0], Picture):
            assert self._vision is not None
            embeddings = np.concatenate([self._vision.embed(chunk[0]), embeddings])
        logits = self._decoder.run(embeddings, self._length, want_logits)
        self._length += len(embeddings)
        return logits


class EmbeddedModel(InProcessModel[tuple[Engine, SchemaWriter]]):
    def __init__(self, name: str, options: ModelOptions, on_event: Listener = ignore) -> None:
        entry = EMBEDDED_MODELS[name]
        super().__init__(f"local/{name}", entry.repo, entry.vision, options)
        self._name = name
        self._on_event = on_event
        self._threads = thread_count()

    def _load(self) -> tuple[Engine, SchemaWriter]:
        folder = model_folder(self._name, self._on_event)
        return_freed_memory()
        engine = Engine(folder, self._vision, self._threads)
        template = engine.template
        tokenizer = (folder / runtime.TOKENIZER).read_bytes()
        return engine, SchemaWriter(
            tokenizer, engine.shape.vocabulary, template.end_token, template.reply_opening
        )

    def _write(self, request: Request, loaded: tuple[Engine, SchemaWriter]) -> tuple[int, Written]:
        engine, writer = loaded
        prompt = engine.template.render(request.messages)
        input_tokens = _positions_in(prompt)
        draft = writer.start(request.schema, self._sampling(request, input_tokens, engine.shape.context))
        read = None  # how many of the draft's tokens the engine has, once it has the prompt
        while not draft.is_over:
            unread = draft.tokens[read:]
            logits = engine.start([*prompt, *unread]) if read is None else engine.extend(unread)
            read = len(draft.tokens)
            draft.choose(logits)
        return input_tokens, writer.finish(draft)


def model_folder(name: str, on_event: Listener = ignore) -> Path:
    """The converted model, downloaded and built now if this is its first use."""
    entry = EMBEDDED_MODELS[name]
    return converted_folder(
        entry.repo, SOURCE_FILES, entry.download_bytes, _convert, runtime.VERSION, on_event
    )


def _convert(sources: Mapping[str, Path], folder: Path, report: Callable[[float], None]) -> None:
    # Imported here, because only a conversion needs the onnx package and its memory.
    from mario_llm.llm.local.conversion import write_model

    config, tokenizer, weights = (sources[name] for name in SOURCE_FILES)
    write_model(runtime.Weights(weights), json.loads(config.read_bytes()), tokenizer, folder, report)
