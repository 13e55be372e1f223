"""A release with one more action and a protocol that offers it, made by editing protocols.py alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import mario_llm
from mario_llm.core.run import Run
from mario_llm.game import protocols
from tests.support.loopback import Loopback, in_turn
from tests.support.mario import move

NEW = len(protocols.Action)
LATER_RELEASE = """
import sys, types
import mario_llm

module = sys.modules["mario_llm.game.protocols"] = types.ModuleType("mario_llm.game.protocols")
exec(open("protocols.py", encoding="utf-8").read(), vars(module))
flags = {"stage": "3-2", "no_video": True}
mario_llm.resume("blind", max_decisions=12)
mario_llm.play(model="blind/random", protocol="crouching", out="crouching", max_decisions=8, **flags)
mario_llm.correct("Duck.", memory="memory.db", run="crouching", step=1, action="down left")
mario_llm.play(model="blind/run", memory="memory.db", out="taught", max_decisions=1, **flags)
mario_llm.play(model="vllm/m", base_url=sys.argv[1], out="model", max_decisions=1, **flags)
"""
PROTOCOL = """
from dataclasses import replace
PROTOCOLS["crouching"] = replace(PROTOCOLS["classic"], actions=(Action.RIGHT, Action.DOWN_LEFT))
"""


def test_a_new_action_moves_nothing_under_other_protocols(tmp_path):
    source = Path(protocols.__file__).read_text(encoding="utf-8")
    source = source.replace("\n    @property\n", f"    DOWN_LEFT = {NEW}\n\n    @property\n", 1)
    (tmp_path / "protocols.py").write_text(source + PROTOCOL, encoding="utf-8")
    flags = {"model": "blind/random", "until_clear": True, "no_video": True}
    mario_llm.play("3-2", out=tmp_path / "blind", max_decisions=6, **flags)
    mario_llm.resume(shutil.copytree(tmp_path / "blind", tmp_path / "today"), max_decisions=12)

    with Loopback(in_turn(move("down left"), move(NEW))) as server:
        command = [sys.executable, "-c", LATER_RELEASE, server.base_url("vllm")]
        subprocess.run(command, cwd=tmp_path, check=True, timeout=300)

    def steps(name):
        return list(Run(tmp_path / name).entries("steps"))

    assert steps("blind") == steps("today")
    assert {step["action"] for step in steps("crouching")} == {protocols.Action.RIGHT, NEW}
    assert [step["action"] for step in steps("taught")] == [protocols.Action.RUN_RIGHT]
    assert len(server.calls[0].schema["properties"]["action"]["enum"]) == 7
    assert steps("model")[0]["invalid"]
