"""Exports models, and holds ONNX Runtime's results against `tallow predict`.

    check.py TALLOW [templates] [cntk] [functions FOLDER] [models FOLDER]

`templates` are the bundled experiments, `cntk` the models of `tests/cntk`, and `functions` those that the test
`every_function_exports_or_is_named` leaves in a folder. `models` takes each `*.model` under a folder with its CTF file.
"""

import gzip
import json
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

ROOT = Path(__file__).resolve().parents[2]
TALLOW = Path(sys.argv[1]).resolve()
RANDOM = np.random.default_rng(1)
# The CNTK models whose ops ONNX lacks.
REFUSED = {"ctc", "edit", "rsample2"}
# The ops that these must be written with.
OPS = {"resnet": {"Conv", "BatchNormalization"}, "bilstm": {"LSTM"}, "gru": {"GRU"}, "lstm_peep": {"Scan"}}
Check = Callable[[], object]


def tallow(*words: object, statuses: tuple[int, ...] = (0,)) -> str:
    done = subprocess.run([TALLOW, *map(str, words)], capture_output=True, text=True)
    assert done.returncode in statuses, done.stderr
    return done.stdout


def export(target: Path, file: Path, *options: str) -> tuple[Any, set[str]]:
    """The file's metadata and its ops."""
    tallow("export", target, "--out", file, *options)
    onnx.checker.check_model(file, full_check=True)
    model = onnx.load(file)
    return json.loads(model.metadata_props[0].value), {node.op_type for node in model.graph.node}


def feed_for(ports: list[Any], lines: list[Any]) -> dict[str, Any]:
    """Pads further than needed, and with what would show if it were read."""
    feed = {}
    for port in ports:
        values = [np.array(line[port["name"]], np.float32) for line in lines]
        values = [value.argmax(-1) if port["indices"] else value for value in values]
        if port["lengths"]:
            lengths = feed[port["lengths"]] = np.array([len(value) for value in values])
            filling = 10**9 if port["indices"] else np.nan
            margins = [[(0, lengths.max() + 1 - len(value))] + [(0, 0)] * len(port["shape"]) for value in values]
            values = [np.pad(value, margin, constant_values=filling) for value, margin in zip(values, margins)]
        feed[port["name"]] = np.stack(values)
    return feed


def compare(target: Path, file: Path, reading: list[object], *options: str, ops: set[str] | None = None) -> None:
    metadata, used = export(target, file, *options)
    assert used >= (ops or set()), used
    nodes = [word for port in metadata["inputs"] + metadata["outputs"] for word in ("--node", port["name"])]
    lines = [json.loads(line) for line in tallow("predict", target, *reading, *nodes, "--json").splitlines()]
    session, feed = onnxruntime.InferenceSession(file), feed_for(metadata["inputs"], lines)
    results = feed | dict(zip([output.name for output in session.get_outputs()], session.run(None, feed)))
    for port in metadata["outputs"]:
        for row, line in enumerate(lines):
            actual, expected = results[port["name"]], np.array(line[port["name"]], np.float32)
            actual = actual[row] if port["batch"] else actual
            if port["lengths"]:
                actual = actual[: results[port["lengths"]][row]]
                expected = expected.reshape(len(expected), *actual.shape[1:]) if not len(expected) else expected
            assert actual.shape == expected.shape, (port["name"], actual.shape, expected.shape)
            if "RandomUniformLike" not in used:
                scale = np.abs(expected[np.isfinite(expected)]).max(initial=1)
                np.testing.assert_allclose(actual, expected, 0, 1e-4 * scale, err_msg=port["name"])


def write_pictures(folder: Path) -> None:
    """Stand-ins for Fashion-MNIST, whose pictures make no difference to an export."""
    for part in ("train", "t10k"):
        images, labels = RANDOM.integers(256, size=(20, 28, 28), dtype=np.uint8), np.arange(20, dtype=np.uint8) % 10
        for name, array in ((f"{part}-images-idx3", images), (f"{part}-labels-idx1", labels)):
            header = struct.pack(f">HBB{array.ndim}I", 0, 8, array.ndim, *array.shape)
            (folder / f"{name}-ubyte.gz").write_bytes(gzip.compress(header + array.tobytes()))


def check_template(name: str, folder: Path) -> None:
    tallow("new", folder, "--template", name)
    settings = ["training.epochs=1", "training.epoch_size=200"]
    if name.startswith("fashion"):
        write_pictures(folder)
        settings = ["training.epochs=1"]
    if name == "fashion-vae":
        # A runtime draws other noise than Tallow, so the values are compared without it.
        compare(folder, folder / "noisy.onnx", [], ops={"RandomUniformLike"})
        settings.append('network.code="centre"')
    run = folder / "run"
    tallow(
        "train", folder, "--out", run, *(word for setting in settings for word in ("--set", setting)), statuses=(0, 3)
    )
    compare(run, folder / "model.onnx", [])
    if name == "pronunciation":
        compare(run, folder / "indexed.onnx", [], "--indices", "letters", "--indices", "phones", ops={"LSTM"})
    if name == "penguins":
        check_example(folder)


def check_example(folder: Path) -> None:
    """The example of the manual goes from raw rows to what `predict` gives."""
    example = re.findall(r"```python\n(.*?)```", (ROOT / "docs/onnx.md").read_text(), re.DOTALL)[0]
    printed = subprocess.run([sys.executable, "-c", example], cwd=folder, capture_output=True, text=True, check=True)
    tallow("predict", folder / "run", "--data", folder / "penguins.csv", "--out", folder / "predicted.csv")
    rows = [row.split(",") for row in (folder / "predicted.csv").read_text().splitlines()[1:]]
    lines = [line.split(" ", 1) for line in printed.stdout.splitlines()]
    assert [line[0] for line in lines] == [row[-4] for row in rows]
    expected = np.array([row[-3:] for row in rows], float)
    np.testing.assert_allclose([json.loads(line[1]) for line in lines], expected, 1e-4, 1e-4)


def templates(scratch: Path) -> Iterator[tuple[str, Check]]:
    for name in (line.split()[0] for line in tallow("new", "--list").splitlines()):
        yield name, partial(check_template, name, scratch / name)


def check_refusal(model: Path, file: Path) -> None:
    tallow("export", model, "--out", file, statuses=(2,))
    assert not file.exists()


def models(folder: Path, scratch: Path) -> Iterator[tuple[str, Check]]:
    found = sorted(folder.glob("*/*.model"))
    assert found, f"there are no models in {folder}"
    for model in found:
        name, file = model.parent.name, scratch / f"{model.parent.name}.onnx"
        if name in REFUSED:
            yield name, partial(check_refusal, model, file)
        elif name != "special":
            yield name, partial(compare, model, file, ["--data", next(model.parent.glob("*.ctf"))], ops=OPS.get(name))


def check_function(model: Path, scratch: Path) -> None:
    lengths: dict[str | None, Any] = {None: [1, 1, 1]}
    lines: dict[tuple[int, int], str] = {}
    for port in export(model, scratch / "function.onnx")[0]["inputs"]:
        size, is_sparse = int(np.prod(port["shape"])), port["name"] in ("label", "word")
        for row, length in enumerate(lengths.setdefault(port["lengths"], RANDOM.permutation([2, 3, 5]))):
            for step in range(length):
                values = f"{RANDOM.integers(size)}:1" if is_sparse else " ".join(map(str, RANDOM.uniform(-1, 1, size)))
                lines[row, step] = lines.get((row, step), str(row)) + f" |{port['name']} {values}"
    (scratch / "data.ctf").write_text("".join(line + "\n" for _, line in sorted(lines.items())))
    compare(model, scratch / "function.onnx", ["--data", scratch / "data.ctf"])


def checks(words: list[str], scratch: Path) -> Iterator[tuple[str, Check]]:
    while words:
        kind = words.pop(0)
        if kind == "templates":
            yield from templates(scratch)
        elif kind == "cntk":
            zipfile.ZipFile(ROOT / "tests/cntk/models.zip").extractall(scratch / "cntk")
            yield from models(scratch / "cntk", scratch)
        elif kind == "models":
            yield from models(Path(words.pop(0)), scratch)
        else:
            found = sorted(Path(words.pop(0)).glob("*.safetensors"))
            assert kind == "functions" and found, __doc__
            yield from (
                (model.with_suffix(".txt").read_text(), partial(check_function, model, scratch)) for model in found
            )


def main() -> None:
    onnxruntime.set_default_logger_severity(3)
    passed, failed = 0, 0
    with tempfile.TemporaryDirectory() as scratch:
        for name, check in checks(sys.argv[2:], Path(scratch)):
            try:
                check()
                passed += 1
            except Exception as error:
                print(f"{name}: {type(error).__name__}: {error}\n", flush=True)
                failed += 1
    print(f"{passed} passed, {failed} failed")
    sys.exit(failed > 0 or passed == 0)


if __name__ == "__main__":
    main()
