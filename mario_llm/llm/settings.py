"""The settings that every run which asks a model has, as stored in its manifest."""

import ipaddress
from dataclasses import fields
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator

from mario_llm.core.errors import UsageError
from mario_llm.core.run import Run
from mario_llm.core.settings import Settings, stored
from mario_llm.core.text import any_case, one_line
from mario_llm.llm.types import ModelOptions


class CallSettings(Settings):
    model: str
    base_url: str | None = None
    language: str = Field(default="English", min_length=1, max_length=100)
    seed: int = 0
    max_cost: float = Field(default=1, ge=0)
    timeout: float = Field(default=120, gt=0, le=86_400)
    effort: str | None = Field(default=None, pattern=r"^[a-z]{1,20}$")
    temperature: float | None = Field(default=None, ge=0, le=10)
    max_tokens: int | None = Field(default=None, ge=1)

    _effort_in_any_case = field_validator("effort", mode="before")(any_case)

    @field_validator("language", mode="before")
    @classmethod
    def _one_line(cls, value: Any) -> Any:
        return one_line(value) if isinstance(value, str) else value

    @classmethod
    def of(cls, run: Run) -> Self:
        return stored(cls, run, run.manifest.get("settings"), "settings")

    @property
    def model_options(self) -> ModelOptions:
        """Only those that shape a call, so that runs which differ in the rest can share a model."""
        return ModelOptions(**{option.name: getattr(self, option.name) for option in fields(ModelOptions)})


def needs_confirming(address: str | None) -> bool:
    """A run may come from someone else, whose address must not get this user's key."""
    if address is None:
        return False
    try:
        host = urlsplit(address).hostname or ""
        return not (host == "localhost" or ipaddress.ip_address(host).is_loopback)
    except ValueError:
        return True


def refuse_unconfirmed_address(settings: CallSettings, path: Path) -> None:
    if needs_confirming(settings.base_url):
        address = one_line(str(settings.base_url), 200)
        raise UsageError(f"{path} sends its calls to {address}. To confirm that, repeat it as --base-url.")
