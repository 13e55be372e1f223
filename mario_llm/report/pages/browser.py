"""Open a page in the user's browser, if there is one."""

import os
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path


def open_in_browser(page: Path) -> None:
    """In a process of its own, so that no browser can block this one or write to its output."""
    # Without TERM, `webbrowser` looks for no text-mode browser. -I keeps it from importing from the cwd.
    environment = {name: value for name, value in os.environ.items() if name != "TERM"}
    with suppress(OSError):
        opener = subprocess.Popen(
            [sys.executable, "-I", "-m", "webbrowser", "-t", page.resolve().as_uri()],
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        threading.Thread(target=opener.wait, daemon=True).start()
