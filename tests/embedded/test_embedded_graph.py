import json

import numpy as np
import pytest

from mario_llm.llm.local.conversion import quantize_rotated, writing_graph
from mario_llm.llm.local.runtime import EmbeddingTable, Weights, open_session

MATRIX = np.array([[1.0, -2.5], [0.125, 384.0], [0.0, 3.0]], np.float32)


@pytest.mark.parametrize(
    ("kind", "stored"),
    [("F32", MATRIX), ("F16", MATRIX.astype("<f2")), ("BF16", (MATRIX.view("<u4") >> 16).astype("<u2"))],
)
def test_safetensors_are_read_as_float32(tmp_path, kind, stored):
    entry = {"dtype": kind, "shape": [3, 2], "data_offsets": [4, 4 + stored.nbytes]}
    header = json.dumps({"matrix": entry}).encode()
    path = tmp_path / "model.safetensors"
    path.write_bytes(len(header).to_bytes(8, "little") + header + bytes(4) + stored.tobytes())
    np.testing.assert_array_equal(Weights(path)["matrix"], MATRIX, strict=True)


def test_embedding_rows_come_back_in_the_order_asked(tmp_path):
    EmbeddingTable.write(tmp_path / "table", MATRIX)
    np.testing.assert_array_equal(EmbeddingTable(tmp_path / "table", 2).rows([2, 0, 2]), MATRIX[[2, 0, 2]])


def test_a_linear_layer_stays_close_despite_huge_features_and_rows(tmp_path):
    noise = np.random.default_rng(0)
    weight, bias, value = (noise.standard_normal(shape, np.float32) for shape in ((96, 256), 96, (1, 4, 256)))
    value[..., 7] *= 50
    value[0, 0] *= 1000
    value[0, 1] = 0
    with writing_graph(tmp_path / "layer.onnx") as graph:
        result = graph.rotated_linear(graph.input("value", np.float32, value.shape), weight, bias)
        graph.output(result)
    (actual,) = open_session(tmp_path / "layer.onnx", 1).run(None, {"value": value})
    expected = value @ weight.T + bias
    assert (np.linalg.norm(actual - expected, axis=-1) < 0.02 * np.linalg.norm(expected, axis=-1)).all()


def test_neighbouring_levels_cannot_overflow_a_16_bit_sum():
    levels, _ = quantize_rotated(np.random.default_rng(0).standard_normal((2000, 128), np.float32))
    assert np.abs(levels[0::2].astype(int) + levels[1::2]).max() * 255 < 2**15
