"""A stand-in for `google.colab`, with the names and errors that mario-llm uses."""

import sys
from pathlib import Path
from types import SimpleNamespace

from mario_llm.notebook import session as colab


class SecretNotFoundError(Exception):
    pass


class NotebookAccessError(Exception):
    pass


class TimeoutException(Exception):
    pass


class FakeColab:
    """`secrets` holds each one's value, or the error that asking for it raises."""

    def __init__(self, drive, secrets):
        self.drive, self.secrets = Path(drive), secrets
        self.asked, self.downloads, self.uploads = [], [], {}

    def install(self, monkeypatch):
        errors = {
            kind.__name__: kind for kind in (SecretNotFoundError, NotebookAccessError, TimeoutException)
        }
        parts = {
            "userdata": SimpleNamespace(get=self._secret, **errors),
            "drive": SimpleNamespace(mount=lambda at: Path(at, "MyDrive").mkdir(parents=True, exist_ok=True)),
            "files": SimpleNamespace(download=self.downloads.append, upload=self._upload),
        }
        monkeypatch.setitem(sys.modules, "google.colab", SimpleNamespace(**parts))
        for name, part in parts.items():
            monkeypatch.setitem(sys.modules, f"google.colab.{name}", part)
        monkeypatch.setattr(colab, "DRIVE", self.drive)
        return self

    def _secret(self, name):
        self.asked.append(name)
        secret = self.secrets.get(name, SecretNotFoundError(name))
        if isinstance(secret, Exception):
            raise secret
        return secret

    def _upload(self):
        for name, content in self.uploads.items():
            Path(name).write_bytes(content)
        return self.uploads
