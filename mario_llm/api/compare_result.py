"""What `compare` returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

from mario_llm.base.display import Displayable
from mario_llm.bench.summary import Summary
from mario_llm.report.table_files import to_markdown

type Outcome = Literal["finished", "budget", "error", "refused", "interrupted"]


@dataclass(frozen=True, kw_only=True)
class CompareResult(Summary, Displayable):
    outcome: Outcome
    """`refused` says that an arm's key, model or address is wrong."""
    message: str = ""
    files: tuple[Path, ...] = ()
    """The tables and plots."""

    def to_json(self) -> dict[str, Any]:
        headline = ("episodes", "progress_mean", "progress_interval", "clears", "cost_usd")
        return {
            "run": str(self.run),
            **{name: getattr(self, name) for name in ("outcome", "message", "stages", "seed", "measure")},
            **{name: getattr(self, name) for name in ("missing", "cost_usd", "warnings")},
            "arms": [
                {"name": arm.name, **{name: getattr(arm, name) for name in headline}, **asdict(arm)}
                | {"missing": arm.overall.missing}
                for arm in self.arms
            ],
            "differences": [asdict(test) | {"verdict": test.verdict} for test in self.differences],
            "files": [str(path) for path in self.files],
        }

    def __str__(self) -> str:
        return to_markdown(self)

    _repr_markdown_ = __str__
