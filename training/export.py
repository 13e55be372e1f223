"""Write the trained parts as the files that ship, in float16."""

import io
import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from mario_llm.llm.mario import language, weights
from mario_llm.llm.mario.eyes import HEIGHT, WIDTH
from mario_llm.llm.mario.senses import MOVES, TERRAIN_WIDTH, THING_WIDTH
from training.course import trained
from training.eyes import Eyes
from training.policy import Policy

SHIPPED_MINUTES = 100


def export(folder: Path, out: Path) -> None:
    """A part with no checkpoint stays as it was shipped."""
    if out.resolve() != weights.FOLDER.resolve():
        shutil.copytree(weights.FOLDER, out, dirs_exist_ok=True)
    if (folder / "eyes.pt").exists():
        pictures = torch.zeros(1, HEIGHT, WIDTH, 3, dtype=torch.uint8)
        _write_graph(trained(folder, "eyes", Eyes()), {"pictures": pictures}, out / "eyes.onnx")
    if (folder / "policy.pt").exists():
        senses = {"terrain": torch.zeros(1, TERRAIN_WIDTH), "things": torch.zeros(2, THING_WIDTH)}
        _write_graph(trained(folder, "policy", Policy()), senses, out / "policy.onnx")
    if (folder / "language.pt").exists():
        _write_language(torch.load(folder / "language.pt")["weights"], out / language.FILE)
    checksums = {name: weights.checksum(out / name) for name in weights.FILES}
    (out / weights.CHECKSUMS).write_text(json.dumps(checksums, indent=2) + "\n", encoding="utf-8")


def restore_policy(folder: Path) -> None:
    """Make a checkpoint of the shipped policy, so that its training can go on without the old one."""
    if (path := folder / "policy.pt").exists():
        raise SystemExit(f"{path} is there already. Go on from it, or give another --work.")
    arrays = onnx.load(weights.checked_file("policy.onnx")).graph.initializer
    learned = {
        it.name.removesuffix(".half"): torch.tensor(numpy_helper.to_array(it)).float() for it in arrays
    }
    torch.save({"weights": learned, "steps": 0, "seconds": 60 * SHIPPED_MINUTES}, path)


def _write_language(learned: dict[str, Tensor], path: Path) -> None:
    words, head = learned.pop("words").int(), learned["lm_head.weight"]
    learned["lm_head.weight"] = torch.cat([head[: len(words)][words > 0], head[-len(MOVES) :]])
    arrays = {name: weight.half().numpy() for name, weight in learned.items()}
    np.savez(path, words=words[words > 0].numpy(), **arrays)


def _write_graph(model: nn.Module, inputs: dict[str, Tensor], path: Path) -> None:
    buffer, any_length = io.BytesIO(), {name: {0: "count"} for name in inputs if name == "things"}
    torch.onnx.export(
        model, tuple(inputs.values()), buffer, input_names=list(inputs), dynamic_axes=any_length, dynamo=False
    )
    graph = (proto := onnx.load_from_string(buffer.getvalue())).graph
    # onnxruntime widens them again when it loads the graph.
    for weight in graph.initializer:
        if weight.data_type == TensorProto.FLOAT:
            name, short = weight.name, f"{weight.name}.half"
            weight.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(weight).astype(np.float16), short))
            graph.node.insert(0, helper.make_node("Cast", [short], [name], to=TensorProto.FLOAT))
    onnx.save(proto, path)
