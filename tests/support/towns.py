"""Run towns in tests, and read back what they did."""

import hashlib
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

import mario_llm
from mario_llm.api import town as api
from mario_llm.core.run import Run
from mario_llm.town.archive import replay
from mario_llm.town.calls import CallName
from mario_llm.town.settings import scenario_of
from mario_llm.town.world import Town
from tests.memory.helpers import WordEmbedder
from tests.support.townsfolk import InProcessTownsfolk, Townsfolk

HAMLET = """
start = "9:00"
hours = 1

[[places]]
name = "Inn"
opens = "8am"
closes = "10pm"
rooms = [
  { name = "hall", objects = ["table"] },
  { name = "kitchen", objects = ["stove"] },
  { name = "bathroom", objects = ["sink"], capacity = 1 },
]

[[places]]
name = "Hut"
rooms = [{ name = "den", objects = ["hearth"] }]

[[places]]
name = "Tower"

[[residents]]
name = "Ada Fox"
about = "Ada Fox keeps the inn. She plans a party."
home = "Inn"

[[residents]]
name = "Bo Crane"
about = "Bo Crane mends nets."
home = "Hut"
starts_at = "Inn"

[[residents]]
name = "Cy Moss"
about = "Cy Moss watches birds."
home = "Tower"

[[news]]
name = "party"
text = "Ada Fox gives a party at the Inn today at noon."
known_by = "Ada"
place = "Inn"
at = "noon"
until = "1pm"
"""


def write_scenario(folder, text=HAMLET):
    path = folder / "hamlet.toml"
    path.write_text(text, encoding="utf-8")
    return path


@contextmanager
def in_process(model=None, embedder_only=False, **townsfolk):
    """With no HTTP and a trivial embedder, for tests that run many ticks."""
    model = model or InProcessTownsfolk(Townsfolk(**townsfolk))
    with (
        patch.object(api, "open_model", api.open_model if embedder_only else lambda *_: model),
        patch.object(api, "SentenceEmbedder", lambda _: WordEmbedder()),
    ):
        yield model


def run_hamlet(folder, text=HAMLET, name="run", **arguments):
    return mario_llm.town_run(
        write_scenario(folder, text), out=folder / name, **{"model": "vllm/m"} | arguments
    )


def stays(prompt, draft):
    """A day's plan that keeps everyone where they are."""
    place = prompt.split("and you are at ")[1].split(".")[0]
    return draft | {key: place for key in draft if key.startswith("place_")}


def at_spot(*spots, **fields):
    """Steps at the first of these spots that is offered, or else in the first room."""

    def steps(prompt, draft):
        offered = prompt.split("Its rooms and objects: ")[1].split(".\n")[0].split("; ")
        same = {"spot": next((spot for spot in spots if spot in offered), offered[0]), "after": ""} | fields
        return {key: same.get(key.rpartition("_")[0], value) for key, value in draft.items()}

    return steps


@dataclass(frozen=True)
class Asked:
    minute: int
    resident: str
    purpose: str
    prompt: str
    """With its schema."""
    reply: str
    input_tokens: int


def calls_of(run, journal="calls"):
    opened = Run(Path(run))
    names = list(scenario_of(opened).person)
    calls = []
    for call in opened.entries(journal):
        name, request, reply = CallName.of(call["id"]), call["request"], call["reply"]
        texts = [part["text"] for message in request["messages"] for part in message["parts"]]
        prompt = "\n".join([*texts, str(request["schema"])])
        calls.append(
            Asked(
                name.minute, names[name.resident], name.purpose, prompt, reply["text"], reply["input_tokens"]
            )
        )
    return calls


def moments_of(run):
    """Each tick with the residents and things as it left them, without the starting state."""
    opened = Run(Path(run))
    town = Town(scenario_of(opened))
    return [(tick, dict(town.residents), dict(town.things)) for tick in replay(opened, town)][1:]


def life_of(run):
    return (Path(run) / "ticks.jsonl").read_bytes()


def digests(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file() and path.name != ".lock")
    return {str(path): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
