"""The trained files that ship with the package, checked before they are used."""

import hashlib
import json
from pathlib import Path

import onnxruntime

from mario_llm.core.errors import UsageError
from mario_llm.llm.local.runtime import open_session

FOLDER = Path(__file__).with_name("trained")
FILES = ("eyes.onnx", "policy.onnx", "language.npz")
CHECKSUMS = "checksums.json"


def checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def checked_file(name: str) -> Path:
    """Damaged weights may load without complaint, and only play worse."""
    path = FOLDER / name
    try:
        is_whole = checksum(path) == json.loads((FOLDER / CHECKSUMS).read_bytes())[name]
    except (OSError, ValueError, LookupError, TypeError):
        is_whole = False
    if not is_whole:
        raise UsageError(
            f"The weights of local/mario are {'damaged' if path.exists() else 'missing'}: {path}. "
            "Install mario-llm again, or in a clone restore that folder with git."
        )
    return path


def open_graph(name: str) -> onnxruntime.InferenceSession:
    # These graphs are so small that a second thread costs more than it gains.
    return open_session(checked_file(name), threads=1)
