"""Times `tallow generate` beside PyTorch with a cache, on the same weights and prompts, and compares their tokens.

Run it with a Python that has PyTorch. `docs/generating.md` has the method.
"""

import argparse
import json
import os
import re
import subprocess
import tempfile
from itertools import product
from pathlib import Path
from statistics import median
from time import sleep

import torch
from torch_peer import Dense, Model, Weights, generate, packed, plain

MODELS = {
    "transformer-64": Model(width=64, layers=2, heads=4, classes=96),
    "transformer-256": Model(width=256, layers=4, heads=4, classes=2048),
    "transformer-512": Model(width=512, layers=6, heads=8, classes=8192),
    "lstm-128": Model(width=128, layers=1, heads=0, classes=96),
    "lstm-512": Model(width=512, layers=2, heads=0, classes=2048),
}
PROMPT_TOKENS = 8
POSITIONS = 1024
TRIAL_STEPS = 4
REST_SECONDS = 0.1

TRANSFORMER = """
placed = "positions(embedded, {positions})"
stack  = "repeat({layers}, layer, placed)"
hidden = "layer_norm(stack)"
logits = "times_transpose(hidden, embedded.E)"
[blocks.layer]
args  = ["x"]
a     = "layer_norm(x)"
mixed = "x + attention(a, {heads}, causal=true)"
b     = "layer_norm(mixed)"
wide  = "gelu(dense(b, 4 * {width}))"
out   = "mixed + dense(wide, {width})"
"""
LSTM = """
stack  = "repeat({layers}, layer, embedded)"
logits = "dense(stack, {classes})"
[blocks.layer]
args = ["x"]
out  = "lstm(x, {width})"
"""
START = """[training]
init = "weights.safetensors"
[network]
text = "input([{classes}], sparse=true, sequence=true)"
embedded = "embedding(text, {width})"
"""


def shapes(model: Model) -> dict[str, list[int]]:
    width, found = model.width, {"embedded.E": [model.classes, model.width]}

    def dense(name: str, inputs: int, outputs: int, part: str = "") -> None:
        found.update({f"{name}.W{part}": [inputs, outputs], f"{name}.b{part}": [outputs]})

    layers = [f"stack.{layer + 1}" for layer in range(model.layers)]
    if not model.heads:
        dense("logits", width, model.classes)
        for name in layers:
            dense(f"{name}.out", width, 4 * width)
        return found | {f"{name}.out.H": [width, 4 * width] for name in layers}
    for name in layers:
        dense(f"{name}.wide", width, 4 * width)
        dense(f"{name}.out", 4 * width, width)
        for part in "qkvo":
            dense(f"{name}.mixed", width, width, part)
    norms = ["hidden"] + [f"{name}.{key}" for name in layers for key in "ab"]
    found |= {f"{name}.{part}": [width] for name in norms for part in ("scale", "bias")}
    return found | {"placed.P": [POSITIONS, width]}


def write(model: Model, folder: Path) -> Weights:
    """An experiment with random weights."""
    torch.manual_seed(1)
    weights = {name: torch.randn(shape) / model.width**0.5 + ("scale" in name) for name, shape in shapes(model).items()}
    header, end = {}, 0
    for name, tensor in weights.items():
        header[name] = {"dtype": "F32", "shape": list(tensor.shape), "data_offsets": [end, end := end + tensor.nbytes]}
    text, values = json.dumps(header).encode(), b"".join(tensor.numpy().tobytes() for tensor in weights.values())
    (folder / "weights.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + values)
    network = START + (TRANSFORMER if model.heads else LSTM)
    (folder / "experiment.toml").write_text(network.format(positions=POSITIONS, **vars(model)))
    return weights


def own(tallow: Path, folder: Path, prompts: list[list[int]], length: int) -> tuple[list[list[int]], list[float]]:
    """The tokens, and from the command's report the seconds until the first of them, and from there to the last."""
    options = [f"--prompt={' '.join(map(str, prompt))}" for prompt in prompts]
    command = [str(tallow.resolve()), "generate", str(folder), f"--length={length}", "--json", *options]
    # PyTorch's threads spin for a while after its turn.
    sleep(REST_SECONDS)
    output = subprocess.run(command, check=True, capture_output=True, text=True)
    time, milli, rate = re.findall(r"tokens in (\S+) (m?)s, at (\S+) a second", output.stderr)[0]
    seconds = float(time) / (1000 if milli else 1)
    rest = len(prompts) * (length - 1) / float(rate.replace(",", ""))
    return [json.loads(line)["tokens"] for line in output.stdout.splitlines()], [seconds - rest, rest]


def row(tallow: Path, folder: Path, model: Model, weights: Weights, batch: int, length: int, rounds: int) -> list[str]:
    prompts = torch.randint(model.classes, (batch, PROMPT_TOKENS)).tolist()

    def peer(way: tuple[Dense, int], length: int) -> tuple[list[list[int]], list[float]]:
        torch.set_num_threads(way[1])
        return generate(model, weights, way[0], prompts, length)

    def likely_seconds(way: tuple[Dense, int]) -> float:
        trials = (peer(way, 1 + TRIAL_STEPS)[1] for _ in range(2))
        return min(first + rest * (length - 1) / TRIAL_STEPS for first, rest in trials)

    # PyTorch is warmed up, and gets the products and the number of threads that suit it.
    best = min(product([plain, packed], {1, len(os.sched_getaffinity(0))}), key=likely_seconds)
    ours, theirs = zip(*((own(tallow, folder, prompts, length), peer(best, length)) for _ in range(rounds)))
    first, rest = ([median(seconds[part] for _, seconds in side) for side in (ours, theirs)] for part in (0, 1))
    same = sum(one == other for one, other in zip(ours[0][0], theirs[0][0]))
    rates = [f"{batch * (length - 1) / side:,.0f}" for side in rest]
    ratios = [f"{ratio:.1f}" for ratio in (rest[1] / rest[0], (first[1] + rest[1]) / (first[0] + rest[0]))]
    return [str(batch), str(length), *rates, *ratios, str(same)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}; all unless named")
    parser.add_argument("--batches", type=int, nargs="+", default=[1, 16])
    parser.add_argument("--lengths", type=int, nargs="+", default=[32, 256])
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()

    print("| network | sequences | tokens each | Tallow | PyTorch | ratio | with the start | same sequences |")
    print("| --- |" + " --: |" * 7)
    for name in args.names or MODELS:
        with tempfile.TemporaryDirectory() as scratch:
            weights = write(MODELS[name], Path(scratch))
            for batch, length in [(batch, length) for batch in args.batches for length in args.lengths]:
                cells = row(args.tallow, Path(scratch), MODELS[name], weights, batch, length, args.rounds)
                print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
