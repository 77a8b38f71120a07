"""ONNX Runtime on the benchmark's models."""

from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnx import TensorProto, helper, numpy_helper
from peer import rate, serve
from workloads import EVAL_MINIBATCHES, MODELS

Layer = tuple[str, list[tuple[int, ...]], dict[str, Any]]

RELU: Layer = ("Relu", [], {})


def dense(inputs: int, outputs: int) -> Layer:
    return "Gemm", [(inputs, outputs), (outputs,)], {}


def normalized(inputs: int) -> list[Layer]:
    return [("Conv", [(64, inputs, 3, 3)], {"pads": [1] * 4}), ("BatchNormalization", [(64,)] * 4, {}), RELU]


LAYERS: dict[str, list[Layer]] = {
    "eval-mlp": [dense(784, 400), RELU, dense(400, 400), RELU, dense(400, 10)],
    "eval-conv": [
        *normalized(3),
        *normalized(64) * 3,
        ("GlobalAveragePool", [], {}),
        ("Flatten", [], {}),
        dense(64, 10),
    ],
}


def measure(name: str, seconds: float, folder: Path) -> float:
    random, nodes, weights = np.random.default_rng(0), [], []
    for at, (op, shapes, attributes) in enumerate(LAYERS[name]):
        names = [f"w{at}.{index}" for index in range(len(shapes))]
        weights += [numpy_helper.from_array(random.random(s, np.float32) / 50, n) for s, n in zip(shapes, names)]
        nodes.append(helper.make_node(op, [f"v{at}", *names], [f"v{at + 1}"], **attributes))
    shape = (MODELS[name].minibatch, *MODELS[name].shape)
    inputs = [helper.make_tensor_value_info("v0", TensorProto.FLOAT, shape)]
    outputs = [helper.make_tensor_value_info(f"v{len(nodes)}", TensorProto.FLOAT, None)]
    graph = helper.make_graph(nodes, name, inputs, outputs, weights)
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def evaluate() -> None:
        for rows in np.split(np.load(folder / "x.npy"), EVAL_MINIBATCHES):
            session.run(None, {"v0": rows})

    return rate(evaluate, seconds) * EVAL_MINIBATCHES * shape[0]


if __name__ == "__main__":
    serve(measure)
