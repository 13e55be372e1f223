"""How closely the embedded int8 model follows the official one in float32, on real frames.

The official model writes a reply, and both predict each of its tokens. See docs/reference/embedded.md.
"""

import argparse

import numpy as np
import torch
from embedded_common import Reference, game_frames, messages_for

from mario_llm.llm.local.downloads import EMBEDDED_MODELS
from mario_llm.llm.local.embedded import Engine, Item, model_folder
from mario_llm.llm.local.in_process import thread_count


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    seeing = [name for name, entry in EMBEDDED_MODELS.items() if entry.vision]
    parser.add_argument("--model", choices=seeing, default=seeing[0])
    parser.add_argument("--frames", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=40)
    options = parser.parse_args()

    reference = Reference(options.model, thread_count())
    engine = Engine(model_folder(options.model), vision=True, threads=thread_count())
    official, embedded = [], []
    for png in game_frames(options.frames):
        inputs = reference.inputs(png, split_image=False)
        prompt = engine.template.render(messages_for(png))
        if token_ids(prompt, reference.model.config.image_token_id) != inputs["input_ids"][0].tolist():
            raise SystemExit("The embedded prompt differs from the official chat template's.")
        generated = reference.generate(inputs, options.tokens)
        reply = generated.sequences[0, -options.tokens :].tolist()
        logits = [engine.start(prompt), *(engine.extend([token]) for token in reply[:-1])]
        official.append(torch.cat(generated.logits).log_softmax(-1))
        embedded.append(torch.from_numpy(np.stack(logits)).log_softmax(-1))
    report(torch.stack(official), torch.stack(embedded))


def token_ids(prompt: list[Item], image_token: int) -> list[int]:
    runs = ([item] if isinstance(item, int) else [image_token] * item.tokens for item in prompt)
    return [token for run in runs for token in run]


def report(official: torch.Tensor, embedded: torch.Tensor) -> None:
    """Both hold log probabilities by frame, position and token."""
    divergence = (official.exp() * (official - embedded)).sum(-1)
    agrees = official.argmax(-1) == embedded.argmax(-1)
    print(f"{len(agrees)} frames, {agrees.numel()} positions")
    print(f"same most likely token  {agrees.float().mean():.1%} ({agrees.sum()} of {agrees.numel()})")
    print(f"KL divergence, nats     mean {divergence.mean():.4f}, largest {divergence.max():.4f}")
    print(f"  of the first token    mean {divergence[:, 0].mean():.4f}")


if __name__ == "__main__":
    main()
