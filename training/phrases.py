"""True sentences about a scene, in varied words. They teach the language model; play never runs this."""

from collections.abc import Sequence
from random import Random

from mario_llm.llm.mario.eyes import BLOCK_PIXELS
from mario_llm.llm.mario.scene import DANGERS, OBSTACLES, Spot

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"


def explanation(spots: Sequence[Spot], chance: Random) -> str:
    if not spots:
        return chance.choice(("The way ahead is clear.", "Nothing is in Mario's way."))
    first, second = spots[0], spots[-1]
    opening = chance.choice(("{} is {}", "{} is {}", "there is {} {}")).format(_some(first), _place(first))
    if second is first:
        return _sentence(opening)
    return _sentence(f"{opening}, and {_some(second, second.name == first.name)} {_place(second)}")


def reason(
    spots: Sequence[Spot],
    move: tuple[str, int],
    footing: str,
    speed: float,
    follows: str | None,
    way: tuple[int, int],
    chance: Random,
) -> str:
    """`way` is how far the move really went, right and up."""
    if follows:
        source = "the correction asks" if follows == "correction" else "a lesson from here calls"
        return _sentence(f"{source} for {_noun(move)}")
    spot = spots[0] if spots else None
    it = spot and _the(spot)
    if "jump" in move[0]:
        options = _jump_reasons(spot, _noun(move), footing, way)
    elif footing == "in the air":
        options = [
            "Mario is in the air, so he " + ("steers his fall" if move[0] != "noop" else "lets himself drop")
        ]
    elif move[0] == "left":
        deed = "brakes" if round(speed) > 0 else "steps back"
        options = (
            [f"Mario {deed} to line up with {it}", f"Mario {deed} before {it}"] if it else [f"Mario {deed}"]
        )
    elif move[0] == "noop":
        options = [f"Mario waits for a better moment at {it}" if it else "Mario holds back for a moment"]
    elif not spot:
        options = ["Mario can keep going", "there is no reason to stop"]
    elif move[0] == "right":
        options = [f"walking brings Mario closer to {it}", f"Mario edges towards {it}"]
    elif round(spot.up / BLOCK_PIXELS) > 2 and spot.name in DANGERS:
        options = [f"Mario keeps running while {it} is high up"]
    elif spot.blocks > 3:
        options = [f"there is room to run before {it}", f"Mario can run until {it} is near"]
    else:
        options = [f"a short run sets Mario up for {it}", f"Mario needs speed to get past {it}"]
    return _sentence(chance.choice(options))


def lesson(failure: str, culprit: Spot | None, move: tuple[str, int], chance: Random) -> tuple[str, str]:
    if failure == "ran out of time" or culprit is None:
        cause = f"Mario {failure}" + (", and the picture doesn't show why" if failure == "died" else "")
    elif failure == "got stuck":
        cause = f"Mario got stuck at {_some(culprit)}"
    elif culprit.name == "pit":
        cause = "Mario fell into a pit"
    else:
        cause = chance.choice(("{} hit Mario", "Mario was hit by {}")).format(_some(culprit))
    advice = chance.choice(("next time, try {} here", "{} should work better here")).format(_noun(move))
    return _sentence(cause), _sentence(advice)


def _jump_reasons(spot: Spot | None, jump: str, footing: str, way: tuple[int, int]) -> list[str]:
    if footing == "in the water":
        return [f"a stroke takes Mario on towards {_the(spot)}" if spot else "a stroke keeps Mario afloat"]
    if spot is None:
        return [f"{jump} keeps Mario moving"]
    if way[0] < spot.ahead - 8:
        return [f"{jump} brings Mario closer to {_the(spot)}", f"{jump} should land short of {_the(spot)}"]
    if spot.name in ("flagpole", "axe"):
        return [f"{jump} should reach {_the(spot)}"]
    if spot.name in (*OBSTACLES, "lift", "spring") and way[1] > spot.up - 8:
        return [f"{jump} should get Mario onto {_the(spot)}"]
    return [f"{jump} should clear {_the(spot)}", f"{jump} should carry Mario past {_the(spot)}"]


def _noun(move: tuple[str, int]) -> str:
    action, hold = move
    if "jump" not in action:
        return {"noop": "a pause", "right": "a walk", "run right": "a run", "left": "a step back"}[action]
    size = "short " if hold <= 9 else "high " if hold >= 20 else ""
    return f"a {size}{'running jump' if 'run' in action else 'jump'}"


def _some(spot: Spot, is_second: bool = False) -> str:
    if spot.name in ("Bowser", "Lakitu", "flagpole", "axe"):
        return _the(spot)
    is_wide = spot.name == "pit" and round((spot.width or 0) / BLOCK_PIXELS) >= 4
    is_tall = spot.name in ("pipe", "wall") and round(spot.up / BLOCK_PIXELS) >= 4
    return f"{'another' if is_second else 'a'} {'wide ' * is_wide}{'tall ' * is_tall}{spot.name}"


def _the(spot: Spot) -> str:
    return spot.name if spot.name in ("Bowser", "Lakitu") else f"the {spot.name}"


def _place(spot: Spot) -> str:
    if blocks := min(spot.blocks, 15):
        return f"{_NUMBERS.split()[blocks]} block{'s' * (blocks > 1)} ahead"
    up = round(spot.up / BLOCK_PIXELS)
    if spot.name == "pit":
        return "right at Mario's feet"
    if up < 0:
        return "right below Mario"
    return "right above Mario" if up > 0 and spot.name not in OBSTACLES else "right next to Mario"


def _sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."
