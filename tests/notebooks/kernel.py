"""A notebook of this repository in a real kernel, a cell at a time."""

import asyncio
import re
from contextlib import contextmanager
from pathlib import Path

import nbformat
from nbclient import NotebookClient

ROOT = Path(__file__).parents[2]


def read_notebook(name):
    return nbformat.read(ROOT / "notebooks" / f"{name}.ipynb", as_version=4)


class Kernel(NotebookClient):
    def process_message(self, msg, cell, cell_index):
        if msg["msg_type"] == "update_display_data":
            self.updates.append(msg["content"]["data"]["text/html"])
        return super().process_message(msg, cell, cell_index)

    def fill_in(self, **fields):
        """As in Colab's forms."""
        for name, value in fields.items():
            (cell,) = [cell for cell in self.nb.cells if f"\n{name} = " in cell.source]
            cell.source = re.sub(
                rf"(?m)^{name} = .*(?=  # @param)", lambda _, v=value, n=name: f"{n} = {v!r}", cell.source
            )

    def run(self, cell_id):
        """Returns all that the cell shows in the end. `updates` has what it showed on the way."""
        self.updates = []
        index = [cell.id for cell in self.nb.cells].index(cell_id)
        return "\n".join(map(_text, self.execute_cell(self.nb.cells[index], index).get("outputs", ())))

    def run_all(self):
        """What each cell shows, and its updates."""
        return {cell.id: (self.run(cell.id), self.updates) for cell in list(self.nb.cells)}

    def type_in(self, source):
        self.nb.cells.append(nbformat.v4.new_code_cell(source))
        return self.run(self.nb.cells[-1].id)

    def press_stop(self):
        """From another thread."""
        asyncio.run(self.km.interrupt_kernel())


def _text(output):
    data = output.get("data", {})
    return (
        data.get("text/html") or data.get("text/plain") or "".join(output.get("text") or output["traceback"])
    )


@contextmanager
def open_notebook(name, folder, **fields):
    kernel = Kernel(read_notebook(name), timeout=900, resources={"metadata": {"path": str(folder)}})
    kernel.fill_in(**fields)
    kernel.reset_execution_trackers()
    with kernel.setup_kernel():
        yield kernel
