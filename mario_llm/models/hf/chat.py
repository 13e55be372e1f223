"""From messages to a model's inputs, through its own chat template."""

import itertools
from collections.abc import Sequence
from typing import Any

import jinja2

from mario_llm.base.text import sendable
from mario_llm.models.constrained import is_markup
from mario_llm.models.in_process import decode_png
from mario_llm.models.types import Image, Message

# Each family's switch for cutting an image into tiles, which show nothing more of so small a frame.
_SPLITTING_SWITCHES = ("do_image_splitting", "crop_to_patches", "do_pan_and_scan", "slice_mode")
_PROBE = "mario-llm-probe"
_QUESTION = Message("user", ("Hello.",))


class Chat:
    def __init__(self, processor: Any, vision: bool) -> None:
        """Without vision, the processor is a tokenizer."""
        self._processor = processor
        self._vision = vision
        self.tokenizer = processor.tokenizer if vision else processor
        self.vocabulary = len(self.tokenizer)
        self._template = processor.chat_template or self.tokenizer.chat_template
        added = self.tokenizer.added_tokens_decoder.values()
        self._markup = [token.content for token in added if is_markup(token.content, token.special)]
        self._takes_system = self._shows_system_text()
        lead_in = self._lead_in()
        self._lead = lead_in.rstrip(" ")
        self.reply_opening = lead_in.removeprefix(self._lead)
        """A space belongs to the reply's first token."""

    def inputs(self, messages: Sequence[Message]) -> Any:
        """The tensors of the prompt that asks for the assistant's next turn."""
        text = self._render(messages if self._takes_system else _without_system(messages)) + self._lead
        start = self.tokenizer.bos_token
        options = {"add_special_tokens": not (start and text.startswith(start)), "return_tensors": "pt"}
        if not self._vision:
            return self.tokenizer(
                text, **options | {"add_special_tokens": False}, return_token_type_ids=False
            )
        parts = (part for message in messages for part in message.parts)
        images = [decode_png(part.png) for part in parts if isinstance(part, Image)]
        whole = {
            name: False for name in _SPLITTING_SWITCHES if hasattr(self._processor.image_processor, name)
        }
        return self._processor(text=text, images=[images] if images else None, **options, **whole)

    def _render(self, messages: Sequence[Message], asks: bool = True) -> str:
        turns = [{"role": message.role, "content": self._content(message)} for message in messages]
        template = self._template if isinstance(self._template, str) else None
        thinking = {"enable_thinking": False} if "enable_thinking" in str(self._template) else {}
        return str(
            self._processor.apply_chat_template(
                turns, chat_template=template, tokenize=False, add_generation_prompt=asks, **thinking
            )
        )

    def _content(self, message: Message) -> str | list[dict[str, str]]:
        blocks: list[dict[str, str]] = []
        # Neighbouring texts are joined first, because a token can span their border.
        for is_text, parts in itertools.groupby(message.parts, lambda part: isinstance(part, str)):
            if is_text:
                blocks.append({"type": "text", "text": self._as_text("".join(map(str, parts)))})
            else:
                blocks += ({"type": "image"} for _ in parts)
        return blocks if self._vision else "".join(block["text"] for block in blocks)

    def _as_text(self, text: str) -> str:
        """A processor takes one string, so a special token's name is broken by a space: `< image>`."""
        text = sendable(text)
        for token in self._markup:
            text = text.replace(token, f"{token[0]} {token[1:]}" if len(token) > 1 else " ")
        return text

    def _shows_system_text(self) -> bool:
        try:
            return _PROBE in self._render([Message("system", (_PROBE,)), _QUESTION])
        except jinja2.TemplateError:
            return False

    def _lead_in(self) -> str:
        """What stands between the prompt and a finished answer, such as a space or an empty `<think>`."""
        prompt = self._render([_QUESTION])
        before, answer, _ = self._render([_QUESTION, Message("assistant", (_PROBE,))], False).partition(
            _PROBE
        )
        return before.removeprefix(prompt) if answer and before.startswith(prompt) else ""


def _without_system(messages: Sequence[Message]) -> Sequence[Message]:
    """The system text opens the first question."""
    if len(messages) < 2 or messages[0].role != "system":
        return messages
    system, first, *rest = messages
    return [Message(first.role, (*system.parts, "\n\n", *first.parts)), *rest]
