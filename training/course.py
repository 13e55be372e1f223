"""What the three trainings share: the optimiser, a schedule in minutes, progress, and resuming."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import torch
from torch import Tensor, nn

_REPORT_SECONDS = 120
_WARM_UP_STEPS, _DECAY_SHARE = 30, 0.6


class Course:
    """Trains `model` for `minutes` in all, over any number of runs. More minutes take a finished one on."""

    def __init__(self, folder: Path, name: str, minutes: float, model: nn.Module, rate: float) -> None:
        self._name, self._file = name, folder / f"{name}.pt"
        self._seconds, self._rate = 60 * minutes, rate
        self._learned = {name: weight for name, weight in model.named_parameters() if weight.requires_grad}
        self._optimiser = _Muon(self._learned)
        self.steps, spent = 0, 0.0
        if self._file.exists():
            saved = torch.load(self._file)
            model.load_state_dict(saved["weights"], strict=False)
            self._optimiser.load_state_dict(saved.get("optimiser") or self._optimiser.state_dict())
            self.steps, spent = saved["steps"], saved["seconds"]
        self._began, self._reported = time.process_time() - spent, spent

    @property
    def spent(self) -> float:
        """In the processor's seconds, so that a busy machine shortens no training."""
        return time.process_time() - self._began

    @property
    def share(self) -> float:
        return min(self.spent / self._seconds, 1)

    def goes_on(self) -> bool:
        return self._reported < self._seconds

    def step(self, loss: Tensor) -> None:
        self.steps += 1
        rate = self._rate * min(self.steps / _WARM_UP_STEPS, 1, 0.02 + (1 - self.share) / _DECAY_SHARE)
        for group in self._optimiser.param_groups:
            group["lr"] = rate
        self._optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self._learned.values(), 1.0)
        self._optimiser.step()

    def report_is_due(self) -> bool:
        return self.spent >= min(self._reported + _REPORT_SECONDS, self._seconds)

    def report(self, text: str) -> None:
        """Also saves."""
        self._reported = self.spent
        saved = {
            "weights": {name: weight.detach() for name, weight in self._learned.items()},
            "optimiser": self._optimiser.state_dict(),
            "steps": self.steps,
            "seconds": self._reported,
        }
        torch.save(saved, self._file.with_suffix(".part"))
        self._file.with_suffix(".part").replace(self._file)
        print(f"{self._name} {self._reported / 60:.0f}/{self._seconds / 60:g} min: {text}", flush=True)


def trained[Model: nn.Module](folder: Path, name: str, model: Model) -> Model:
    model.load_state_dict(torch.load(folder / f"{name}.pt")["weights"], strict=False)
    return model.eval()


@contextmanager
def fast_math() -> Iterator[torch.dtype]:
    """bfloat16 is several times faster on a processor that has it, and far slower on one that hasn't."""
    with torch.autocast("cpu", torch.bfloat16, enabled=_has_bfloat16()):
        yield torch.bfloat16 if _has_bfloat16() else torch.float32


@cache
def _has_bfloat16() -> bool:
    return torch.cpu._is_avx512_bf16_supported()


class _Muon(torch.optim.Adam):
    """Adam, but the inner matrices step along their momentum made orthogonal (Keller Jordan's Muon).

    torch's own takes no convolutions, and no mix with Adam.
    """

    __setstate__ = torch.optim.Optimizer.__setstate__  # Adam's expects its own state for every weight

    def __init__(self, weights: dict[str, nn.Parameter]) -> None:
        self._inner = [w for name, w in weights.items() if w.ndim > 1 and "head" not in name]
        super().__init__(weights.values(), betas=(0.9, 0.99), fused=True)

    @torch.no_grad()
    def step(self) -> None:
        rate = self.param_groups[0]["lr"]
        for weight in self._inner:
            if weight.grad is not None:
                momentum = self.state[weight].setdefault("momentum", torch.zeros_like(weight))
                momentum.lerp_(weight.grad, 0.1)
                update = _orthogonal(weight.grad.lerp(momentum, 0.9).flatten(1))
                weight.mul_(1 - 0.01 * rate).add_(
                    update.view(weight.shape), alpha=-rate * 0.2 * max(update.shape) ** 0.5
                )
                weight.grad = None
        super().step()


def _orthogonal(matrix: Tensor) -> Tensor:
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonal(matrix.T).T.contiguous()
    with fast_math() as precision:
        matrix = (matrix / (matrix.norm() + 1e-12)).to(precision)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = torch.addmm(
            matrix, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), matrix, beta=3.4445
        )
    return matrix
