"""Fill a template, with its styles and scripts inlined under a policy that allows nothing else."""

import base64
import hashlib
import json
from collections.abc import Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from mario_llm.base.errors import UsageError
from mario_llm.base.files import write_bytes
from mario_llm.base.text import one_line
from mario_llm.report.pages.privacy import without_folders

PAGE_FILE = "index.html"
# Browsers disagree on whether 'self' covers a page's neighbours on disk.
_POLICY = (
    "default-src 'none'; base-uri 'none'; form-action 'none'; "
    "img-src 'self' file: data:; media-src 'self' file:; style-src {style}; script-src {script}"
)


def write_page(
    folder: Path, template: str, styles: Sequence[str], scripts: Sequence[str], **values: Any
) -> Path:
    style = _joined("styles", ("base.css", *styles))
    script = _joined("scripts", tuple(scripts))
    policy = Markup(_POLICY.format(style=_source(style), script=_source(script)))
    html = _templates().get_template(template).render(style=style, script=script, policy=policy, **values)
    page = folder / PAGE_FILE
    try:
        write_bytes(page, html.encode())
    except OSError as error:
        raise UsageError(f"Can't write {page}: {error.strerror}. View a copy of the run.") from error
    return page


def script_json(value: Any) -> Markup:
    """ASCII with no `<`, so that no text in it can end its script element or open a comment."""
    return Markup(json.dumps(value, separators=(",", ":"), allow_nan=False).replace("<", "\\u003c"))


@cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_printable,
    )


def _printable(value: object) -> object:
    return value if isinstance(value, Markup) else without_folders(one_line(str(value)))


@cache
def _joined(folder: str, names: tuple[str, ...]) -> Markup:
    return Markup("\n".join((files(__package__) / folder / name).read_text("utf-8") for name in names))


def _source(inline: str) -> str:
    digest = base64.b64encode(hashlib.sha256(inline.encode()).digest()).decode()
    return f"'sha256-{digest}'" if inline else "'none'"
