"""Stand-in players behind a loopback server, and shortcuts for reading what a run recorded."""

import json
import os
import subprocess
import sys
import zlib
from pathlib import Path

import mario_llm
from mario_llm.core.run import Run
from mario_llm.game.steps import read_steps
from tests.support.loopback import reply

CLEARS = Path(__file__).parents[1] / "fixtures" / "clears"
SEEN = "Mario is on flat ground."


def move(action="run right", frames=20, explanation=SEEN, reason="Onward."):
    return {"explanation": explanation, "reason": reason, "action": action, "frames": frames}


def is_lesson(call):
    return "what_went_wrong" in call.schema["properties"]


def is_reflection(call):
    return "insight_1" in call.schema["properties"]


def turns(server):
    return [call for call in server.calls if not is_lesson(call) and not is_reflection(call)]


def by_picture(call):
    """A varied player whose reply depends only on what it is sent."""
    choice = zlib.crc32(call.images[-1])
    return reply(call, move(["right", "run jump right", "jump right"][choice % 3], 4 + choice % 9))


def pupil(call):
    """Runs right, presses what a lesson for here says, and answers each failure with a long jump."""
    if is_reflection(call):
        fields = call.schema["properties"]
        answers = {"insight_1": "Jump before whatever blocks the way.", "evidence_1": ["1"]}
        return reply(call, {name: answers.get(name, [] if "evidence" in name else "") for name in fields})
    if is_lesson(call):
        count = len(call.schema["properties"]["move_to_change"]["enum"])
        lesson = {"what_went_wrong": f"Failure {zlib.crc32(call.images[-1])}.", "advice": "Leap."}
        return reply(call, lesson | {"move_to_change": str(count), "action": "run jump right", "frames": 32})
    told = any(", for here:" in line and "(Press" in line for line in call.text.splitlines())
    return reply(call, move("run jump right", 32) if told else move())


def play_with(server, out, stage="1-1", model="vllm/m", **arguments):
    base_url = server.base_url(model.partition("/")[0])
    return mario_llm.play(stage, model=model, base_url=base_url, out=out, **{"no_video": True} | arguments)


def play_moves(folder, moves, stage="1-1", **arguments):
    folder.mkdir(exist_ok=True)
    file = folder / "moves.json"
    file.write_text(json.dumps({"moves": moves}), encoding="utf-8")
    return mario_llm.play(stage, model=f"moves/{file}", out=folder / "run", no_video=True, **arguments)


def clear_moves(stage):
    return json.loads((CLEARS / f"{stage}.json").read_text(encoding="utf-8"))["moves"]


def steps_of(run):
    return read_steps(Run(Path(run)))


def start_command(*arguments, cwd):
    return subprocess.Popen(
        [sys.executable, "-m", "mario_llm", *map(str, arguments)],
        cwd=cwd,
        env=os.environ | {"PYTHONUTF8": "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        encoding="utf-8",
    )


def run_command(*arguments, cwd, stdin=""):
    process = start_command(*arguments, cwd=cwd)
    stdout, stderr = process.communicate(stdin, timeout=300)
    return subprocess.CompletedProcess(arguments, process.returncode, stdout, stderr)
