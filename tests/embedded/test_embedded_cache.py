"""The cache, against a stand-in for the Hub on 127.0.0.1."""

import errno
import os
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import huggingface_hub.constants
import pytest

from mario_llm.core.errors import UsageError
from mario_llm.core.events import Notice, Working
from mario_llm.llm.local.downloads import converted_folder
from mario_llm.llm.local.runtime import Weights
from tests.support.hub import serve_hub

REPO, FILE, CONTENT = "tests/tiny", "model.safetensors", b"weights" * 1000
BUILDS_UNTIL_KILLED = f"""
import sys
from mario_llm.llm.local.downloads import converted_folder

def build(sources, folder, report):
    (folder / "half").write_bytes(b"half")
    print("building", flush=True)
    sys.stdin.read()

converted_folder({REPO!r}, [{FILE!r}], 1, build, 1)
"""


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
    monkeypatch.setenv("MARIO_LLM_CACHE", str(tmp_path))
    with serve_hub(monkeypatch, {f"{REPO}/{FILE}": CONTENT}) as server:
        yield server


def shout(sources, folder, report):
    report(0.5)
    (folder / "loud").write_bytes(sources[FILE].read_bytes().upper())


def convert(build=shout, version=1, on_event=lambda event: None, size=7000):
    return converted_folder(REPO, [FILE], size, build, version, on_event)


def folders_in(root):
    return sorted(path.name for path in root.iterdir() if path.is_dir())


def test_the_first_use_announces_downloads_converts_and_prints_nothing(tmp_path, capfd):
    events = []
    folder = convert(on_event=events.append, size=2_000_000)
    assert (folder / "loud").read_bytes() == CONTENT.upper()
    assert events[0] == Notice("Downloading tests/tiny (2 MB). This happens only once.")
    assert Working("Downloading tests/tiny", len(CONTENT), 2_000_000) in events
    finished = [event.task for event in events[1:] if event.done >= event.total]
    assert finished == ["Downloading tests/tiny", "Converting tests/tiny"]
    assert folders_in(tmp_path) == ["tests--tiny-v1"]
    assert capfd.readouterr() == ("", "")


def test_later_uses_need_no_network_and_say_nothing(monkeypatch):
    folder, events = convert(), []
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert convert(on_event=events.append) == folder
    assert events == []


def test_a_new_version_has_its_own_folder():
    assert convert(version=1) != convert(version=2)


def test_two_that_start_together_build_once(hub):
    waiting, built = threading.Event(), []

    def slow_build(*arguments):
        assert waiting.wait(30)
        built.append(shout(*arguments))

    def listen(event):
        if isinstance(event, Notice) and event.text.startswith("Waiting"):
            waiting.set()

    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(lambda _: convert(slow_build, on_event=listen), range(2))
    assert (first, len(built), hub.downloads) == (second, 1, 1)


def test_a_killed_conversion_leaves_nothing_behind_and_keeps_its_download(tmp_path, hub):
    environment = os.environ | {
        "HF_ENDPOINT": hub.address,
        "HF_HUB_OFFLINE": "0",
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1",
    }
    command = [sys.executable, "-c", BUILDS_UNTIL_KILLED]
    with subprocess.Popen(command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"building"
        child.kill()
    events = []
    folder = convert(on_event=events.append)
    assert not (folder / "half").exists()
    assert folders_in(tmp_path) == [folder.name]
    assert hub.downloads == 1 and not any(isinstance(event, Notice) for event in events)


def test_offline_at_first_use_names_the_way_out(monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    with pytest.raises(UsageError, match="Check the connection") as caught:
        convert()
    assert len(str(caught.value).splitlines()) == 2


def test_a_download_that_cannot_fit_is_not_started(tmp_path, hub):
    with pytest.raises(UsageError, match="is free"):
        convert(size=shutil.disk_usage(tmp_path).total)
    assert hub.downloads == 0


def test_a_disk_that_fills_up_leaves_no_half_model(tmp_path):
    def overflow(*arguments):
        shout(*arguments)
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(UsageError, match=r"No space left.*MARIO_LLM_CACHE"):
        convert(overflow)
    assert folders_in(tmp_path) == ["tests--tiny-v1.download"]


def test_a_damaged_download_is_named():
    with pytest.raises(UsageError, match=r"damaged.*Delete .*\.download"):
        convert(lambda sources, folder, report: Weights(sources[FILE]))


@pytest.mark.parametrize("name", ["loud", "checksums.json"])
@pytest.mark.parametrize("damage", [os.remove, lambda path: path.write_bytes(path.read_bytes()[::-1])])
def test_a_damaged_folder_is_refused_and_deleting_it_mends_it(name, damage):
    folder = convert()
    damage(folder / name)
    with pytest.raises(UsageError, match=r"damaged\. Delete .*tests--tiny-v1"):
        convert()
    shutil.rmtree(folder)
    assert (convert() / "loud").read_bytes() == CONTENT.upper()
