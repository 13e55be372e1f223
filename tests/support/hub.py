"""A Hugging Face Hub on the loopback address, for the real client."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer

import huggingface_hub.constants

_COMMIT = "a" * 40


class _Handler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        repo, _, rest = self.path.removeprefix("/").partition("/resolve/")
        content = self.server.files.get(f"{repo}/{rest.partition('/')[2]}")
        missing = (404, "EntryNotFound")
        status, error = self.server.refusals.get(repo, missing if content is None else (200, None))
        content = content or b""
        self.send_response(status)
        if error:
            self.send_header("X-Error-Code", error)
        self.send_header("X-Repo-Commit", _COMMIT)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        return content

    def do_GET(self):
        self.server.downloads += self.path.endswith(".safetensors")
        self.wfile.write(self.do_HEAD())

    def log_message(self, *arguments):
        """Keeps the tests' output clean."""


@contextmanager
def serve_hub(monkeypatch, files, refusals=None):
    """`files` has bytes by ORG/NAME/FILE, and `refusals` a status and an error code by ORG/NAME.

    The server's `downloads` counts the weights fetched.
    """
    with ThreadingTCPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.refusals, server.downloads = files, refusals or {}, 0
        server.address = f"http://127.0.0.1:{server.server_address[1]}"
        template = server.address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(huggingface_hub.constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(huggingface_hub.constants, "ENDPOINT", server.address)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        assert huggingface_hub.hf_hub_url("a/b", "c").startswith(server.address)
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        yield server
        server.shutdown()
