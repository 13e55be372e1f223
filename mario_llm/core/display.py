"""The hook by which Jupyter shows a result. It needs no IPython."""

import importlib


class Displayable:
    def _repr_html_(self) -> str:
        # The one call up the layers, made only by a notebook: results are defined below what draws them.
        html: str = importlib.import_module("mario_llm.notebook.results").as_html(self)
        return html


class DisplayableList[T](list[T], Displayable):
    """A plain list, which a notebook shows as a table."""
