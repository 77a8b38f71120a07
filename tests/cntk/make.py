"""Writes `models.zip`: each model of `cases.txt` as CNTK 2.7 saves it, with data and with CNTK's own results.

Run it with a Python 3.6 that has CNTK. A folder in the archive has `saved.model`, `data.ctf` and `expected.json`, which
lists the outputs for each sequence. The files under `special` have tests of their own.
"""

import json
import tempfile
import zipfile
from pathlib import Path
from typing import Any, Callable, Dict, List, Optional, Tuple

import cntk as C
import cntk.layers as L
import numpy as np

HERE = Path(__file__).resolve().parent
RANDOM = np.random.RandomState(1)
OTHER = C.Axis("other")
# The lengths of the sequences on a model's first axis, and on any other.
LENGTHS = ([4, 3, 5], [3, 6, 4])
Node = Any


def I(*shape: int, name: str = "x", **options: object) -> Node:  # noqa: E743
    return C.input_variable(shape, name=name, **options)


def S(*shape: int, name: str = "x", **options: object) -> Node:
    return C.sequence.input_variable(shape, name=name, **options)


def P(*shape: int, name: str = "") -> Node:
    return C.parameter(shape, init=RANDOM.standard_normal(shape).astype("f") * 0.5, name=name)


def K(*shape: int) -> Node:
    return C.constant(RANDOM.uniform(0.5, 1.5, shape).astype("f"))


def given(function: Callable[..., Node], *operands: Node) -> Node:
    return function(*operands)


def attention() -> Node:
    look, encoded, cell = L.AttentionModel(4), L.Recurrence(L.LSTM(4))(S(3)), L.LSTM(4)
    states = [C.placeholder(4, [C.Axis.default_batch_axis(), OTHER]) for _ in range(2)]
    h, c = (C.sequence.past_value(state) for state in states)
    step = cell(h, c, C.splice(S(3, name="y", sequence_axis=OTHER), look(encoded, h)))
    return C.combine([step.replace_placeholders(dict(zip(states, step.outputs))).outputs[0]])


def unfold(until: Optional[Callable[[Node], Node]]) -> Node:
    layer = L.Dense(3, activation=C.tanh)
    generate = L.UnfoldFrom(lambda state: layer(state), until_predicate=until, length_increase=1.5)
    return generate(C.constant(np.ones(3, "f")), S(2))


def shared() -> Node:
    layer = L.Dense(4, activation=C.relu, name="tower")
    return layer(layer(I(4))) + layer(I(4, name="y"))


def normalized(x: Node, map_rank: Optional[int]) -> Node:
    model = L.BatchNormalization(map_rank=map_rank)(x)
    for statistic in model.constants:
        statistic.value = np.array(RANDOM.uniform(0.5, 1.5, statistic.shape), "f")
    return model


def resnet() -> Node:
    def layer(x: Node, filters: int, strides: int = 1) -> Node:
        return normalized(L.Convolution2D((3, 3), filters, pad=True, strides=strides, bias=False)(x), 1)

    x = C.relu(layer(I(3, 8, 8) / 2, 4))
    x = C.relu(x + layer(C.relu(layer(x, 4)), 4))
    return L.Dense(3, name="logits")(L.GlobalAveragePooling(name="pooled")(C.relu(layer(x, 8, 2))))


def cudnn(cell: str, bidirectional: bool) -> Node:
    weights = C.parameter((-1, 1), init=C.glorot_uniform())
    model = C.optimized_rnnstack(S(3), weights, 4, 2, bidirectional=bidirectional, recurrent_op=cell)
    weights.value = RANDOM.standard_normal(weights.shape).astype("f") * 0.3
    return model


def unpool(window: Tuple[int, int], strides: int, pad: bool = False) -> Node:
    x = I(2, 6, 6)
    return L.MaxUnpooling(window, strides, pad=pad)(L.MaxPooling(window, strides, pad=pad)(x), x)


class Doubling(C.ops.functions.UserFunction):
    def infer_outputs(self) -> List[Node]:
        return [C.output_variable(self.inputs[0].shape, self.inputs[0].dtype, self.inputs[0].dynamic_axes)]

    def serialize(self) -> Dict[str, object]:
        return {}


def draw(variable: Node, steps: int) -> "np.ndarray[Any, Any]":
    shape = (steps, *variable.shape)
    if variable.is_sparse or variable.name == "hot":
        return np.eye(shape[-1], dtype="f")[RANDOM.randint(shape[-1], size=shape[:-1])]
    if variable.name == "i":
        return RANDOM.randint(1, 3, size=shape).astype("f")
    return RANDOM.uniform(0.1 if variable.name == "p" else -0.95, 0.95, shape).round(2).astype("f")


def data_for(model: Node) -> Tuple[Dict[Node, Any], str]:
    """What CNTK is fed, and the same as a CTF file."""
    feed: Dict[Node, Any] = {}
    axes: Dict[str, List[int]] = {}
    lines: Dict[Tuple[int, int], str] = {}
    for variable in model.arguments:
        is_sequence = len(variable.dynamic_axes) > 1
        lengths = axes.setdefault(variable.dynamic_axes[-1].name, LENGTHS[bool(axes)]) if is_sequence else [1, 1, 1]
        sequences = [draw(variable, length) for length in lengths]
        feed[variable] = sequences if is_sequence else np.concatenate(sequences)
        if variable.is_sparse:
            feed[variable] = C.Value.one_hot([steps.argmax(-1).tolist() for steps in sequences], variable.shape[-1])
        for number, sequence in enumerate(sequences):
            for step, sample in enumerate(sequence):
                values = [f"{sample.argmax()}:1"] if variable.is_sparse else [f"{x:.2f}" for x in sample.ravel()]
                lines[number, step] = lines.get((number, step), str(number)) + f" |{variable.name} {' '.join(values)}"
    return feed, "".join(line + "\n" for _, line in sorted(lines.items()))


def write_case(model: Node, folder: Path) -> None:
    for parameter in model.parameters:
        if not parameter.value.any():
            parameter.value = np.array(RANDOM.normal(0, 0.3, parameter.shape), parameter.dtype)
    folder.mkdir()
    model.save(str(folder / "saved.model"))
    if folder.name.startswith("cudnn"):
        model = C.misc.convert_optimized_rnnstack(model)
    feed, text = data_for(model)
    results = model.forward(feed, model.outputs)[1]
    expected = [
        [np.asarray(results[y][n] if y.dynamic_axes else results[y]).tolist() for y in model.outputs] for n in range(3)
    ]
    (folder / "data.ctf").write_text(text)
    (folder / "expected.json").write_text(json.dumps(expected))


def write_special(folder: Path) -> None:
    folder.mkdir()
    label, logits = I(2, name="hot"), L.Dense(2, name="logits")(L.Dense(4, C.tanh, name="hidden")(I(3)))
    criteria = (C.cross_entropy_with_softmax(logits, label), C.classification_error(logits, label))
    trainer = C.Trainer(logits, criteria, [C.sgd(logits.parameters, 0.1)])
    trainer.save_checkpoint(str(folder / "checkpoint"))
    feed, text = data_for(criteria[0])
    (folder / "data.ctf").write_text(text)
    means = {name: float(node.eval(feed).mean()) for name, node in zip(("loss", "error"), criteria)}
    (folder / "metrics.json").write_text(json.dumps(means))
    C.user_function(Doubling([I(3)], name="twice")).save(str(folder / "own-op.model"))
    L.Convolution2D((3, 3), 2)(I(3, C.FreeDimension, C.FreeDimension)).save(str(folder / "free.model"))
    half = C.parameter((3, 1), init=0.5, dtype=np.float16)
    C.times(I(3, dtype=np.float16), half).save(str(folder / "half.model"))


def main() -> None:
    cases = [line.split(" ", 1) for line in (HERE / "cases.txt").read_text().splitlines() if not line.startswith("#")]
    with tempfile.TemporaryDirectory() as scratch, zipfile.ZipFile(str(HERE / "models.zip"), "w") as archive:
        for name, expression in cases:
            write_case(eval(expression), Path(scratch, name))
        write_special(Path(scratch, "special"))
        for file in sorted(Path(scratch).glob("*/*")):
            archive.writestr(zipfile.ZipInfo(str(file.relative_to(scratch))), file.read_bytes(), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    main()
