"""CSV files that a spreadsheet opens as they are meant: text stays text."""

import csv
import io
from collections.abc import Iterable, Sequence

from mario_llm.base.text import one_line


def csv_bytes(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows([columns, *(map(_cell, columns, row) for row in rows)])
    # Without the mark, Excel misreads every name that is not ASCII.
    return text.getvalue().encode("utf-8-sig")


def _cell(column: str, value: object) -> object:
    if not isinstance(value, str):
        return round(value, 8) if isinstance(value, float) else value
    text = one_line(value)
    if column == "stage" and text[0].isdigit():
        return f"W{text}"  # a spreadsheet takes 1-1 for a date
    return f"'{text}" if text.startswith(tuple("=+-@＝＋－＠")) else text
