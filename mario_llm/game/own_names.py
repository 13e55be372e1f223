"""Give a user's own player its spec, `own/NAME`, and find the player for a spec."""

from collections.abc import Iterable
from pathlib import Path

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.game.own_player import UserPlayer, UserPlayers
from mario_llm.game.settings import OWN_PREFIX

_MAX_NAME_CHARACTERS = 60


def name_players(models: Iterable[str | UserPlayer]) -> tuple[list[str], UserPlayers]:
    """A spec for each, and the user's own players among them."""
    specs: list[str] = []
    players: dict[str, UserPlayer] = {}
    for model in models:
        specs.append(model if isinstance(model, str) else _spec_of(model))
        if not isinstance(model, str) and players.setdefault(specs[-1], model) != model:
            raise UsageError(f"Two players are called {specs[-1]}. Give each its own `name` attribute.")
    return specs, players


def _spec_of(player: object) -> str:
    if not callable(player):
        raise UsageError(
            f"`model` can't be {one_line(repr(player), 60)}. Give a spec such as 'local', or your own "
            "player: a function of an Observation, or a class or instance with __call__."
        )
    if isinstance(player, type) and not any("__call__" in vars(base) for base in player.__mro__):
        raise UsageError(f"The class {player.__name__} can't play: it needs __call__(self, observation).")
    function = getattr(player, "func", player)  # of a functools.partial
    names = getattr(player, "name", None), getattr(function, "__name__", None), type(player).__name__, "?"
    name = next(name for name in names if isinstance(name, str) and one_line(name))
    return OWN_PREFIX + one_line("lambda" if name == "<lambda>" else name, _MAX_NAME_CHARACTERS)


def require_players(specs: Iterable[str], players: UserPlayers, resumed: Path | None = None) -> None:
    """A run holds a player's moves and never its code, so only Python can bring the player."""
    missing = ", ".join(dict.fromkeys(s for s in specs if s.startswith(OWN_PREFIX) and s not in players))
    if missing and resumed is None:
        raise UsageError(
            f"{one_line(missing, 200)} can't be given by name. In Python, pass your player itself as `model`."
        )
    if missing:
        raise UsageError(
            f"{resumed} needs your own player to go on: {one_line(missing, 200)}.\n"
            f"Pass it again, under that name, in Python: mario_llm.resume({str(resumed)!r}, model=...)"
        )
