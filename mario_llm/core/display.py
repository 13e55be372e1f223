"""The hook by which Jupyter shows a result."""

import importlib

from mario_llm.core import events


class Displayable(events.Displayable):
    def _repr_html_(self) -> str | None:
        importlib.import_module("mario_llm.notebook.results")
        return super()._repr_html_()


class DisplayableList[T](events.DisplayableList[T], Displayable):
    """A plain list, which a notebook shows as a table."""
