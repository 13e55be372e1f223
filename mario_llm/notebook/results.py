"""A note as the output of a cell."""

from mario_llm.api.memory import Note
from mario_llm.report import cells


@cells.shows(Note)
def _cell(*notes: Note) -> list[str]:
    rows = (
        (
            str(note.id),
            note.kind + (f", superseded by {note.superseded_by}" if note.superseded_by else ""),
            f"{note.stage}, x={note.x}" if note.stage else note.when or "anywhere",
            note.text,
            " ".join(filter(None, (note.action, f"for {note.frames} frames" if note.frames else ""))),
            f"{note.weight:g}",
        )
        for note in notes
    )
    return [cells.table("", ("Id", "Kind", "Where", "Text", "Move", "Weight"), rows)]
