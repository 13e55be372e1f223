"""Do a cell's work with its keys and its live panel, under what is left of the notebook's budget."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mario_llm.api.arguments import listed_models
from mario_llm.api.interruption import Interrupted
from mario_llm.base.errors import UsageError
from mario_llm.base.events import ignore
from mario_llm.base.text import dollars
from mario_llm.game.settings import OWN_PREFIX
from mario_llm.models.budget import BudgetReached
from mario_llm.models.specs import canonical_spec
from mario_llm.notebook import colab
from mario_llm.notebook.live import LivePanel
from mario_llm.notebook.spending import Spending, logged_usd, models_of
from mario_llm.notebook.tracebacks import shorten
from mario_llm.store.run import Run

# What the later cells of the bundled notebooks call each kind of result.
_NAMES = {"play": "run", "compare": "comparison", "town": "town"}


@dataclass(frozen=True)
class Purse:
    budget_usd: float
    folders: Sequence[Path]

    def spend[R](
        self,
        twin: Callable[..., R],
        flags: dict[str, Any],
        path: Path,
        earlier: Run | None,
        named: Sequence[str] = (),
    ) -> R:
        """`earlier` is the run at `path` if it exists, and `named` are models that the flags don't show."""
        given = [model for model in listed_models(flags.get("model")) if isinstance(model, str)]
        specs = [*map(_canonical, [*given, *named]), *(models_of(earlier) if earlier else [])]
        if not flags.get("dry_run") and not flags.get("scheduler"):
            for provider in dict.fromkeys(spec.partition("/")[0] for spec in specs):
                colab.load_key(provider)
        cap = self._cap(specs, path, earlier)
        if isinstance(flags.get("max_cost"), int | float) and flags["max_cost"] < cap:
            return self._follow(twin, flags, path)
        try:
            result = self._follow(twin, flags | {"max_cost": cap}, path)
        except BudgetReached:
            raise BudgetReached(self._way_on("run this cell again.")) from None
        if getattr(result, "outcome", None) == "budget":
            return replace(result, message=self._way_on(f"go on with: {_resume_call(path)}"))  # type: ignore[type-var]
        return result

    def _cap(self, specs: Sequence[str], path: Path, earlier: Run | None) -> float:
        spending = Spending(self.folders, also=path)
        left = round(self.budget_usd - spending.total_usd, 10)
        # A new run knows no price yet, and would make its first call under any cap above 0.
        left = left if left >= spending.dearest_call_usd(specs) else 0.0
        return left + (logged_usd(earlier) if earlier else 0.0)

    def _follow[R](self, twin: Callable[..., R], flags: dict[str, Any], path: Path) -> R:
        with LivePanel(flags.get("on_event", ignore)) as panel:
            try:
                result = twin(**flags | {"on_event": panel})
            except KeyboardInterrupt as stop:
                with suppress(UsageError):  # stopped before there was a run
                    Spending(self.folders).write_off_calls(Run(path))
                is_saved = isinstance(stop, Interrupted)
                shorten(
                    stop,
                    f"Stopped, and saved. To go on, in a new cell: {_resume_call(path)}"
                    if is_saved
                    else "Stopped.",
                )
                raise
            finally:
                Spending(self.folders)  # which records the cost, in case the run is deleted
            panel.leave_out(getattr(result, "warnings", ()))
        return result

    def _way_on(self, then: str) -> str:
        return (
            f"{dollars(Spending(self.folders).total_usd)} is spent over all cells, and another call could "
            f"pass the budget of {dollars(self.budget_usd)}. Raise it, run the settings again, and {then}"
        )


def _canonical(spec: str) -> str:
    with suppress(UsageError):  # a baseline, or a mistake that the call itself explains
        return canonical_spec(spec)
    return spec


def _resume_call(run: Path) -> str:
    has_own_player = any(spec.startswith(OWN_PREFIX) for spec in models_of(Run(run)))
    name, player = _NAMES[Run(run).manifest["kind"]], ", model=YOUR_PLAYER" if has_own_player else ""
    return f"{name} = notebook.resume({str(run)!r}{player}); {name}"
