"""How a run of any kind says that the user stopped it."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mario_llm.api.compare import CompareResult
    from mario_llm.game.result import PlayResult
    from mario_llm.town.runner import TownResult


class Interrupted(KeyboardInterrupt):
    """Ctrl-C, or a stopped notebook cell. The run is saved, and `result.run` can be resumed."""

    def __init__(self, result: "PlayResult | CompareResult | TownResult") -> None:
        super().__init__(f"Interrupted. Resume {result.run} to go on.")
        self.result = result

    def _render_traceback_(self) -> list[str]:
        """What IPython shows in place of a traceback."""
        own = ", model=YOUR_PLAYER" if _has_own_player(self.result) else ""
        return [f"Stopped, and saved. To go on: mario_llm.resume({str(self.result.run)!r}{own})"]


def _has_own_player(result: object) -> bool:
    return any("own player" in getattr(it, "labels", ()) for it in getattr(result, "arms", [result]))
