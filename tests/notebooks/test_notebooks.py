import ast
import html
import re

import nbformat
import pytest
from nbclient.exceptions import CellExecutionError

from tests.comparison.helpers import for_a_dime
from tests.notebooks.kernel import ROOT, open_notebook, read_notebook
from tests.support.loopback import Response

NAMES = sorted(path.stem for path in ROOT.glob("notebooks/*.ipynb"))
BECOME_COLAB = f"""
import sys, pytest
sys.path.append({str(ROOT)!r})
from tests.notebooks.fake_colab import FakeColab
colab = FakeColab("drive", {{"OPENAI_API_KEY": "sk-from-the-secrets"}}).install(pytest.MonkeyPatch())
"""


@pytest.mark.parametrize("name", NAMES)
def test_a_notebook_is_stored_clean_with_working_forms(name):
    notebook = read_notebook(name)
    nbformat.validate(notebook)
    cells = {cell.id: cell for cell in notebook.cells if cell.cell_type == "code"}
    assert not any(cell.outputs or cell.execution_count for cell in cells.values())
    assert cells["install"] == next(cell for cell in read_notebook("play").cells if cell.id == "install")
    for line in (line for cell in cells.values() for line in cell.source.splitlines() if "@param" in line):
        value, choices = re.fullmatch(r"[A-Z_]+ = (.+)  # @param (\[.*\])? ?(?:\{.*\})?", line).groups()
        assert choices is None or ast.literal_eval(value) in ast.literal_eval(choices)


def test_play_runs_through_with_no_key(tmp_path):
    model = "local/mario"
    limits = {"MAX_DECISIONS": 1, "EPISODES": 1, "DECISIONS_EACH": 1}
    with open_notebook("play", tmp_path, RIVAL="local/smolvlm-256m", DOWNLOAD=True, **limits) as kernel:
        cells = kernel.run_all()
    shown, updates = cells["play"]
    assert f"{model} (zero-shot)" in shown and 'src="data:video/mp4;base64,' in shown
    assert len({frame for update in updates for frame in re.findall(r'image/png[^"]+', update)}) > 1
    assert any(re.search(r"Reason: \w+", update) for update in updates)
    assert "video.mp4" in cells["download"][0]
    assert "1-1, x=40" in cells["correct"][0]
    assert "At step 1 it was told “Danger is just ahead." in cells["again"][0]
    assert all(part in cells["compare"][0] for part in ("blind/hop</td>", '<img alt="progress"'))
    assert cells["compare"][0].count("The grid is too small") == 1
    assert "Spent: $0.00 of $1.00" in cells["spent"][0]


def test_in_colab_a_stopped_cell_resumes_and_the_budget_holds(server, tmp_path):
    fields = {"MODEL": "openai/m", "BUDGET": 0.45, "KEEP_ON_GOOGLE_DRIVE": True, "DOWNLOAD": True}
    with open_notebook("play", tmp_path, MAX_DECISIONS=2, **fields) as kernel:

        def stop_at_the_second(call):
            if call.number != 2:
                return for_a_dime(call)
            kernel.press_stop()
            return Response(delay=60)

        server.script = stop_at_the_second
        kernel.type_in(BECOME_COLAB)
        kernel.run("settings")
        with pytest.raises(CellExecutionError) as stopped:
            kernel.run("play")
        way_on = re.search(r"Stopped, and saved. To go on, in a new cell: (.*)", str(stopped.value))[1]
        assert "Traceback" not in str(stopped.value)
        assert "Spent: $0.20 of $0.45" in kernel.run("settings")  # with the call that was cut off
        assert "2 decisions" in kernel.type_in(way_on)
        kernel.run("download")
        assert re.search(r"MyDrive.+video\.mp4", kernel.type_in("colab.downloads"))
        assert "could pass the budget of $0.45" in kernel.type_in("notebook.play(model=MODEL, no_video=True)")

        own = kernel.type_in(
            "def mine(seen): return 3\nmario_llm.play(model=mine, max_decisions=1, video=False)"
        )
        assert "own/mine (own player)" in own
        with pytest.raises(CellExecutionError, match=r"(?s)in frail\b.*own/frail raised ZeroDivisionError"):
            kernel.type_in("def frail(seen): return 1 / 0\nnotebook.play(model=frail)")
    assert [call.headers["authorization"] for call in server.calls] == ["Bearer sk-from-the-secrets"] * 4
    assert not any(b"sk-from" in file.read_bytes() for file in tmp_path.glob("drive/**/*.json*"))


def test_where_it_installs_from(tmp_path):
    """pip itself is replaced, since it would change the environment of the tests."""
    checkout = tmp_path / "my 日本"
    (checkout / "mario_llm").mkdir(parents=True)
    (checkout / "mario_llm/__init__.py").touch()
    (checkout / "notebooks").mkdir()
    with open_notebook("play", checkout / "notebooks") as kernel:

        def installs(source=""):
            kernel.fill_in(INSTALL_FROM=source)
            return "".join(re.findall('pip: install [a-z -]*"(.*)"', kernel.run("install")))

        kernel.type_in(
            "get_ipython().register_magic_function(lambda line: print('pip:', line), 'line', 'pip')"
        )
        assert installs() == f"mario-llm @ {checkout.as_uri()}"
        assert installs("file:///a b/c.git") == "mario-llm @ git+file:///a%20b/c.git"
        with pytest.raises(CellExecutionError, match="Set INSTALL_FROM to"):
            installs("mario-llm")
        kernel.type_in(f"{BECOME_COLAB}\nimport os; os.chdir({str(tmp_path)!r})")
        assert installs() == ""  # it is installed already
        kernel.type_in("sys.modules['nes_py'] = None; colab.uploads['main.zip'] = b''")
        assert installs() == f"mario-llm[hf] @ {(tmp_path / 'main.zip').as_uri()}"


def test_town_runs_through_with_no_key(tmp_path):
    with open_notebook("town", tmp_path, MODEL="local/smollm2-135m", HOURS=0.05) as kernel:
        cells = kernel.run_all()
    shown, updates = cells["town"]
    assert "cafe, local/smollm2-135m: 3 residents" in shown
    assert any("<progress" in update and "Nora: " in update for update in updates)
    (page,) = tmp_path.glob("runs/*/index.html")
    assert html.unescape(re.search(r'<iframe [^>]*srcdoc="([^"]+)"', shown)[1]) == page.read_text("utf-8")
    assert re.search(r"Theo, .*Have you heard about a concert.*“.+”", cells["interview"][0])
    assert "Nora: knew from the start" in cells["report"][0]
