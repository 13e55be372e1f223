"""Store each text of a page once, and each line once, since prompts mostly repeat each other."""


class Texts:
    def __init__(self) -> None:
        self._lines: dict[str, int] = {}
        self._texts: dict[tuple[int, ...], int] = {}

    def add(self, text: str) -> int:
        """The number by which the page's `sharedText` gives the text back."""
        lines = tuple(self._lines.setdefault(line, len(self._lines)) for line in text.split("\n"))
        return self._texts.setdefault(lines, len(self._texts))

    def to_json(self) -> dict[str, object]:
        return {"lines": list(self._lines), "texts": list(self._texts)}
