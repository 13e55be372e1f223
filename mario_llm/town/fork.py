"""Copy a town, so that two futures can grow from one past."""

import shutil
import uuid
from pathlib import Path

from mario_llm.store.run import MEMORY_FILE, Run, create_run
from mario_llm.town.archive import TICKS, as_it_stands
from mario_llm.town.asking import DISCARDED, REFLECTIONS
from mario_llm.town.edits import EDITS
from mario_llm.town.interview import INTERVIEW_CALLS, INTERVIEW_DISCARDED, INTERVIEWS

# A file comes before those that are written ahead of it, so even a running town gives a whole copy.
_JOURNALS = (
    TICKS,
    "calls",
    REFLECTIONS,
    DISCARDED,
    EDITS,
    "changes",
    INTERVIEWS,
    INTERVIEW_CALLS,
    INTERVIEW_DISCARDED,
)


def fork(parent: Run, out: Path | None) -> Path:
    """It only reads the parent, and takes no lock on it."""
    town = as_it_stands(parent)
    inherited = {key: value for key, value in parent.manifest.items() if key != "created"}
    origin = {"run": parent.path.resolve().name, "minute": town.now}
    manifest = inherited | {"id": uuid.uuid4().hex, "forked_from": origin}
    result = parent.result()
    # While the parent runs, its index may be half written. The fork then builds its own.
    files = [MEMORY_FILE] * (result is not None) + [f"{journal}.jsonl" for journal in _JOURNALS]
    with create_run(out, f"town-{town.scenario.name}-fork", manifest, parent.prompts()) as child:
        for name in files:
            if (parent.path / name).is_file():
                shutil.copyfile(parent.path / name, child.path / name)
        if result is not None:
            child.write_result(result)
        return child.path
