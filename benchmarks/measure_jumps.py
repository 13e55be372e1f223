"""Measure how high and far Mario jumps in each game, and write the table that `precise` prompts show.

Mario runs on a treadmill: his x is put back on every frame, so he meets nothing. At the top of a jump he
is lifted, so that he has room to fall below where he took off.
"""

import json
from typing import Any

import gym_super_mario_bros

from mario_llm.game.players.model import LANDING_HEIGHTS, TABLE_FILE

RIGHT, B, A = 0x80, 0x02, 0x01
AIRBORNE, SPEED, X, Y, FALL_SPEED = 0x1D, 0x57, 0x86, 0xCE, 0x9F
TREADMILL_X = 40
LIFT = 80
RUN_UP_FRAMES = 90
STARTS = ((0, "jump right", RIGHT), (RIGHT, "jump right", RIGHT), (RIGHT | B, "run jump right", RIGHT | B))
HOLDS = (2, 8, 14, 20, 32)


def advance(env: Any, pad: int) -> int:
    """One frame on the treadmill. Returns how far Mario went."""
    env.step(pad)
    moved = int(env.ram[X]) - TREADMILL_X
    env.ram[X] = TREADMILL_X
    return moved


def jump(env: Any, pad: int, hold: int) -> tuple[int, list[int | None]]:
    """The peak, and the length at each landing height that the jump reaches."""
    floor, lifted, across, frame = int(env.ram[Y]), 0, 0, 0
    descent: list[tuple[int, int]] = []
    while not descent or env.ram[AIRBORNE]:
        frame += 1
        across += advance(env, pad | A if frame <= hold else pad)
        if env.ram[AIRBORNE] and env.ram[FALL_SPEED] < 0x80:
            descent.append((floor - int(env.ram[Y]) - lifted, across))
            if not lifted:
                lifted = LIFT
                env.ram[Y] -= LIFT
    peak = descent[0][0]
    return peak, [
        next(length for height, length in descent if height <= landing) if landing <= peak else None
        for landing in LANDING_HEIGHTS
    ]


def measure(gymnasium_id: str) -> list[dict[str, Any]]:
    env: Any = gym_super_mario_bros.make(gymnasium_id, disable_env_checker=True).unwrapped
    rows = []
    for run_up, action, pad in STARTS:
        env.reset()
        for _ in range(RUN_UP_FRAMES):
            advance(env, run_up)
        ready, speed = env.dump_state(), int(env.ram[SPEED]) / 16
        for hold in HOLDS:
            env.load_state(ready)
            peak, lengths = jump(env, pad, hold)
            rows.append({"speed": speed, "action": action, "frames": hold, "peak": peak, "lengths": lengths})
    env.close()
    return rows


def measure_both() -> dict[str, list[dict[str, Any]]]:
    return {"original": measure("SuperMarioBros-1-1-v0"), "lost_levels": measure("SuperMarioBros2-1-1-v0")}


if __name__ == "__main__":
    games = (
        f' "{game}": [\n' + ",\n".join(f"  {json.dumps(row)}" for row in rows) + "\n ]"
        for game, rows in measure_both().items()
    )
    TABLE_FILE.write_text("{\n" + ",\n".join(games) + "\n}\n", encoding="utf-8")
    print(TABLE_FILE.read_text(encoding="utf-8"))
