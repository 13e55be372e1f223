"""What the embedded model's benchmarks share: real frames, one prompt, and the model in transformers."""

import io
import itertools
from typing import Any

import gym_super_mario_bros
import PIL.Image
import torch
import transformers
from gym_super_mario_bros.actions import SIMPLE_MOVEMENT
from nes_py.wrappers import JoypadSpace

from mario_llm.llm.local.downloads import EMBEDDED_MODELS
from mario_llm.llm.types import Image, Message

RULES = (
    "You are playing Super Mario Bros. Mario must reach the flag at the right end of the stage.\n"
    "He jumps over enemies, pits and pipes, and he dies if an enemy touches him.\n"
)
QUESTION = "Describe this screen in detail."

_STAGES = ("1-1", "1-2", "2-2", "1-4", "3-1", "4-1", "6-3", "8-1")
_RUN_RIGHT = 3
_FRAMES_BETWEEN = 35


def game_frames(count: int) -> list[bytes]:
    """Different 512x480 PNGs, from one stage after another."""
    frames = []
    for index, stage in zip(range(count), itertools.cycle(_STAGES)):
        game = JoypadSpace(gym_super_mario_bros.make(f"SuperMarioBros-{stage}-v0"), SIMPLE_MOVEMENT)
        screen, _ = game.reset()
        for _ in range(_FRAMES_BETWEEN + index):
            screen, _, ended, _, _ = game.step(_RUN_RIGHT)
            if ended:
                break
        png = io.BytesIO()
        PIL.Image.fromarray(screen).resize((512, 480), PIL.Image.Resampling.NEAREST).save(png, "PNG")
        frames.append(png.getvalue())
        game.close()
    return frames


def messages_for(png: bytes) -> tuple[Message, ...]:
    return (Message("user", (RULES, Image(png), QUESTION)),)


class Reference:
    """The official checkpoint in float32."""

    def __init__(self, name: str, threads: int) -> None:
        torch.set_num_threads(threads)
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        repo = EMBEDDED_MODELS[name].repo
        self.processor = transformers.AutoProcessor.from_pretrained(repo)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(repo, dtype=torch.float32)

    def inputs(self, png: bytes, split_image: bool) -> Any:
        content = [{"type": "text", "text": RULES}, {"type": "image"}, {"type": "text", "text": QUESTION}]
        text = self.processor.apply_chat_template(
            [{"role": "user", "content": content}], add_generation_prompt=True
        )
        picture = PIL.Image.open(io.BytesIO(png))
        return self.processor(
            text=text, images=[picture], do_image_splitting=split_image, return_tensors="pt"
        )

    def generate(self, inputs: Any, tokens: int) -> Any:
        """Exactly `tokens` greedy tokens, with the logits of each."""
        return self.model.generate(
            **inputs,
            do_sample=False,
            min_new_tokens=tokens,
            max_new_tokens=tokens,
            output_logits=True,
            return_dict_in_generate=True,
        )
