"""`models`."""

from dataclasses import asdict

import mario_llm
from mario_llm.cli import options, output

_OTHER_PLAYERS = """baselines: never see the screen
  blind/random  blind/run  blind/hop
moves: presses the [action, frames] pairs of a file
  moves/FILE.json"""


def models(as_json: options.Json = False, debug: options.Debug = False) -> None:
    """List the providers, suggested models, and which keys are set."""
    providers = mario_llm.list_models()
    lines = []
    for info in providers:
        key = (
            f"{info.key_variable} is {'set' if info.key_set else 'not set'}"
            if info.key_variable
            else "no key"
        )
        lines.append(f"{info.provider}: {', '.join(filter(None, (key, info.address)))}")
        lines.extend(f"  {line}" for line in ("  ".join(info.suggested), info.note) if line)
    output.show([asdict(info) for info in providers], "\n".join([*lines, _OTHER_PLAYERS]))
