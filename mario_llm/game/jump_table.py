"""How high and far Mario jumps, as measured by benchmarks/measure_jumps.py."""

import json
from pathlib import Path

TABLE_FILE = Path(__file__).with_name("jump_table.json")
LANDING_HEIGHTS = (0, 32, 64, -32, -64)


def describe_jumps(lost_levels: bool) -> str:
    rows = json.loads(TABLE_FILE.read_text(encoding="utf-8"))["lost_levels" if lost_levels else "original"]
    landings = [f"{abs(y)} {'higher' if y > 0 else 'lower'}" if y else "level" for y in LANDING_HEIGHTS]
    lines = [" | ".join(["start speed", "action", "frames", "peak", *landings])]
    for row in rows:
        cells = [row["speed"], row["action"], row["frames"], row["peak"], *row["lengths"]]
        lines.append(" | ".join("-" if cell is None else str(cell) for cell in cells))
    return "\n".join(lines)
