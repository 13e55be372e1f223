"""Where a model is served, and the key that may go there and nowhere else."""

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from mario_llm.base.errors import UsageError
from mario_llm.base.text import one_line
from mario_llm.models.providers import Provider

_VISIBLE_ASCII = re.compile(r"[!-~]*")
_HOST_LABEL = re.compile(r"[a-z0-9_-]{1,63}")
# A shorter key is a placeholder such as "none", and hiding it would garble honest replies.
_MIN_SECRET_LENGTH = 8


@dataclass(frozen=True)
class Endpoint:
    name: str
    provider: Provider
    model: str
    address: str
    key: str = field(default="", repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def spec(self) -> str:
        return f"{self.name}/{self.model}"

    @property
    def is_loopback(self) -> bool:
        host = urlsplit(self.address).hostname or ""
        address = _ip_address(host)
        return host == "localhost" if address is None else address.is_loopback or address.is_unspecified

    def without_key(self, text: str) -> str:
        return text.replace(self.key, "[key]") if len(self.key) >= _MIN_SECRET_LENGTH else text


def find_endpoint(name: str, provider: Provider, model: str, base_url: str | None) -> Endpoint:
    if base_url is None:
        address = _checked_address(provider.address, f"The address of {name}", "https://example.com/v1")
        headers = {header: _header_value(variable) for header, variable in provider.header_variables.items()}
    else:
        address, headers = _checked_address(base_url, "--base-url", provider.address), {}
    key = _header_value(provider.key_variable)
    if provider.paid and provider.key_variable and not key:
        keyless = "vllm/NAME for an OpenAI-style server" if base_url else "--model local"
        raise UsageError(
            f"{provider.key_variable} is not set. Set it to your {name} key, or go without: {keyless}."
        )
    return Endpoint(name, provider, model, address, key, {k: v for k, v in headers.items() if v})


def read_variable(variable: str) -> str:
    """Its value without what pasting adds: spaces, a line ending, a BOM, the quotes that cmd.exe keeps."""
    return os.environ.get(variable, "").lstrip("\ufeff").strip().strip("\"'").strip() if variable else ""


def _header_value(variable: str) -> str:
    value = read_variable(variable)
    if not _VISIBLE_ASCII.fullmatch(value):
        raise UsageError(
            f"{variable} holds a space, a line break or a character that is not ASCII. Copy its value again."
        )
    return value


def _checked_address(address: str, what: str, example: str) -> str:
    address = address.strip()
    # These messages leave the address out, because it may hold a secret.
    if "@" in address:
        raise UsageError(f"{what} must hold no user name or password. Put a key in the provider's variable.")
    if "?" in address or "#" in address:
        raise UsageError(f"{what} must hold no query or fragment. Write it like {example}")
    if not _is_web_address(address):
        raise UsageError(f"{what} {one_line(address, 100)!r} is not an HTTP address. Write it like {example}")
    return address


def _is_web_address(address: str) -> bool:
    try:
        parts = urlsplit(address)
        host, port = parts.hostname or "", parts.port
    except ValueError:
        return False
    labels = host.removesuffix(".").split(".")
    is_name = all(map(_HOST_LABEL.fullmatch, labels)) and not labels[-1].isdigit()
    has_host = is_name or _ip_address(host) is not None
    is_plain = _VISIBLE_ASCII.fullmatch(address) is not None
    return parts.scheme in ("http", "https") and has_host and port != 0 and is_plain


def _ip_address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None
