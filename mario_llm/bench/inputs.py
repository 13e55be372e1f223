"""An arm's prompts, examples, moves and first memory. The comparison keeps its own copy of each."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from mario_llm.base.errors import UsageError
from mario_llm.base.files import MEGABYTE, read_json, write_json
from mario_llm.bench.layout import Slot
from mario_llm.game.actions import Action, Move
from mario_llm.game.examples import Example, describe_examples
from mario_llm.game.plan import Plan
from mario_llm.memory.store import MemoryStore
from mario_llm.store.run import MEMORY_FILE, Run, RunWriter, reopen_run

SHARED_FOLDER = "_shared"
_INPUTS_FILE = "inputs.json"
_MAX_INPUTS_BYTES = 50 * MEGABYTE


@dataclass(frozen=True)
class Inputs:
    prompts: dict[str, str] = field(default_factory=dict)
    examples: list[Example] = field(default_factory=list)
    moves: list[Move] = field(default_factory=list)
    memory: Path | None = None
    """What each chain starts from. None for an empty memory."""

    def save(self, run: RunWriter, folder: str) -> None:
        path = run.path / "arms" / folder
        path.mkdir(parents=True, exist_ok=True)
        for example in self.examples:
            run.put_image(example.png)
        if self.memory is not None:
            with MemoryStore(self.memory, create=False) as store:
                store.copy_to(path / MEMORY_FILE)
        moves = [[move.action, move.frames] for move in self.moves]
        fields = {"prompts": self.prompts, "examples": describe_examples(self.examples), "moves": moves}
        write_json(path / _INPUTS_FILE, fields | {"memory": self.memory is not None})

    @classmethod
    def load(cls, run: Run, folder: str) -> Self:
        path = run.path / "arms" / folder
        fields = read_json(path / _INPUTS_FILE, "file", _MAX_INPUTS_BYTES)
        try:
            # A name becomes a path in each episode, and a comparison may come from someone else.
            if not all(part.isidentifier() for name in fields["prompts"] for part in name.split("/")):
                raise ValueError
            return cls(
                dict(fields["prompts"]),
                [
                    Example(run.image(e["image"]), Move(Action(e["action"]), e["frames"]), e["reason"])
                    for e in fields["examples"]
                ],
                [Move(Action(action), frames) for action, frames in fields["moves"]],
                path / MEMORY_FILE if fields["memory"] else None,
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UsageError(f"{path / _INPUTS_FILE} is damaged. Restore it from a copy.") from error


def prepare_episode(root: Path, slot: Slot, inputs: Inputs) -> Path:
    """An ordinary play run, new or half played, that is ready for a `Runner`."""
    path = root / slot.directory
    if not (path / "run.json").exists():
        # Built aside and then renamed, so that a kill can't leave an episode without its memory.
        scratch = path.with_name(f".{path.name}.part")
        for leftover in (scratch, path):
            shutil.rmtree(leftover, ignore_errors=True)
        plan = Plan(slot.settings, inputs.prompts, inputs.examples, inputs.moves, slot.scoring)
        with plan.create_run(scratch):
            if inputs.memory is not None:
                shutil.copyfile(inputs.memory, scratch / MEMORY_FILE)
        scratch.rename(path)
    else:
        # The comparison's settings hold, since only their address was confirmed.
        with reopen_run(path) as run:
            run.update_manifest(settings=slot.settings.model_dump())
            run.clear_result()
    return path
