"""Times Tallow's readers beside CNTK's, pyarrow's and PyTorch's, on data that it generates.

Needs numpy, pyarrow, pillow, scikit-learn (for its two photographs), torch and torchvision. `ctf` also needs an
interpreter that has CNTK 2.7. Each figure is the median of some rounds, in which the two sides alternate.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
RANDOM = np.random.default_rng(1)
BLOCK_ROWS = 2000
CLASSES = 10


def output_of(*command: object) -> str:
    return subprocess.run([str(word) for word in command], check=True, stdout=subprocess.PIPE, text=True).stdout


def build(*command: str) -> str:
    """The executable that a cargo command makes last."""
    lines = output_of("cargo", *command, "--manifest-path", HERE / "../../Cargo.toml", "--message-format=json")
    messages = [json.loads(line) for line in lines.splitlines()]
    return str(next(m["executable"] for m in messages if m.get("executable") and m["target"]["name"] == command[-1]))


def medians(rounds: int, *sides: Callable[[], float]) -> list[float]:
    times = [[side() for side in sides] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]


def write_experiment(folder: Path, x: str, hidden: str, reader: str, minibatch: int) -> None:
    (folder / "experiment.toml").write_text(f"""
        learner = {{ kind = "sgd", learning_rate = 0.01 }}
        training = {{ loss = "loss", minibatch = {minibatch}, epochs = 1 }}
        [network]
        x = "{x}"
        y = "input([{CLASSES}], sparse=true)"
        loss = "cross_entropy_with_softmax(dense({hidden}, {CLASSES}), y)"
        [readers.train]
        {reader}
    """)


def write_rows(path: Path, header: str, row: Callable[[], str], megabytes: int) -> None:
    block = "".join(row() + "\n" for _ in range(BLOCK_ROWS)).encode()
    with path.open("wb") as file:
        file.write(header.encode())
        for _ in range(round(megabytes * 1e6 / len(block))):
            file.write(block)


def floats(separator: str) -> str:
    return separator.join(f"{value:.6g}" for value in RANDOM.normal(size=100))


def write_ctf(folder: Path, megabytes: int, sparse: bool) -> None:
    def row() -> str:
        x = " ".join(f"{index}:1" for index in RANDOM.choice(200_000, 50, replace=False)) if sparse else floats(" ")
        return f"|x {x} |y {RANDOM.integers(CLASSES)}:1"

    write_rows(folder / "train.ctf", "", row, megabytes)
    x = "input([200000], sparse=true)" if sparse else "input([100])"
    write_experiment(
        folder, x, "relu(embedding(x, 128))" if sparse else "relu(dense(x, 128))", "path = 'train.ctf'", 256
    )


def ctf(folder: Path, options: argparse.Namespace) -> None:
    bench = build("bench", "--no-run", "--bench", "readers")

    def tallow() -> float:
        times = json.loads(output_of(bench, folder))
        return float(times["open_secs"] + times["sweep_secs"])

    def cntk() -> float:
        return float(output_of(options.cntk_python, HERE / "peer_cntk.py", folder / "train.ctf", kind))

    for kind in ("dense", "sparse"):
        write_ctf(folder, 100, kind == "sparse")
        ours, theirs = medians(options.rounds, tallow, cntk)
        print(f"100 MB of {kind} CTF: Tallow {ours:.3f} s, CNTK {theirs:.3f} s, {theirs / ours:.1f} times as fast")


def csv(folder: Path, options: argparse.Namespace) -> None:
    import pyarrow.csv

    bench = build("bench", "--no-run", "--bench", "readers")

    def arrow() -> float:
        start = time.perf_counter()
        pyarrow.csv.read_csv(folder / "train.csv")
        return time.perf_counter() - start

    kinds: dict[str, Callable[[], str]] = {
        "floats": lambda: floats(","),
        "bytes": lambda: ",".join(map(str, RANDOM.integers(256, size=100))),
    }
    for kind, numbers in kinds.items():
        header = ",".join(f"x{column}" for column in range(100)) + ",y\n"
        rows = iter([f"{numbers()},class {RANDOM.integers(CLASSES)}" for _ in range(BLOCK_ROWS)])
        write_rows(folder / "train.csv", header, rows.__next__, 200)
        write_experiment(folder, "input([100])", "x", "path = 'train.csv'\nstreams.x.columns.except = ['y']", 256)
        ours, theirs = medians(options.rounds, lambda: json.loads(output_of(bench, folder))["open_secs"], arrow)
        print(f"200 MB of CSV, {kind}: Tallow {ours:.3f} s, pyarrow {theirs:.3f} s, {theirs / ours:.1f} times as fast")


def train(tallow: str, folder: Path, *arguments: str) -> tuple[float, float]:
    """The seconds and the peak MiB of a whole run."""
    start = time.perf_counter()
    process = subprocess.Popen(
        [tallow, "train", folder, *arguments], stderr=subprocess.DEVNULL, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"tallow train {folder} failed")
    return time.perf_counter() - start, usage.ru_maxrss / 1024


def large(folder: Path, options: argparse.Namespace) -> None:
    tallow = build("build", "--release", "--bin", "tallow")
    folders = [folder / "large", folder / "tenth"]
    for own, megabytes in zip(folders, (3000, 300), strict=True):
        own.mkdir()
        write_ctf(own, megabytes, sparse=False)
    os.sync()
    runs = [[train(tallow, own) for own in folders] for _ in range(options.rounds)]
    (whole, peak), (tenth, _) = np.median(runs, axis=0)
    print(f"3 GB: {whole:.2f} s, {peak:.0f} MiB; 300 MB: {tenth:.2f} s; {whole / tenth:.1f} times as long")


def write_photographs(folder: Path, count: int) -> None:
    from PIL import Image
    from sklearn.datasets import load_sample_images

    photographs = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    for number in range(count):
        left, top = int(RANDOM.integers(140)), int(RANDOM.integers(52))
        path = folder / f"class{number % CLASSES}" / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        photographs[number % 2].crop((left, top, left + 500, top + 375)).save(path, quality=90)


def images(folder: Path, options: argparse.Namespace) -> None:
    tallow = build("build", "--release", "--bin", "tallow")
    count = 2048
    write_photographs(folder / "images", count)
    hidden = "global_avg_pool(relu(conv(relu(conv(x / 255, 16, 4, strides=4)), 32, 3, strides=2)))"

    def ours() -> float:
        """From the run's own clock, which like the peer's leaves out starting up."""
        run = tempfile.mkdtemp(dir=folder)
        train(tallow, folder, "--out", run)
        return float(json.loads((Path(run) / "metrics.jsonl").read_text().splitlines()[-1])["seconds"])

    def theirs(workers: int) -> Callable[[], float]:
        return lambda: float(output_of(sys.executable, HERE / "peer_torch.py", folder / "images", workers, jitter))

    for jitter in (0.0, 0.4):
        color = (
            f"{{ kind = 'color', brightness = {jitter}, contrast = {jitter}, saturation = {jitter} }}" if jitter else ""
        )
        crop = "{ kind = 'crop', random = true, area = [0.08, 1], aspect = [1, 1.333] }"
        transforms = f"streams.x.transforms = [{crop}, {{ kind = 'scale' }}, {{ kind = 'flip' }}, {color}]"
        write_experiment(folder, "input([3, 224, 224])", hidden, f"path = 'images'\n{transforms}", 64)
        own, *peer = medians(options.rounds, ours, theirs(0), theirs(os.cpu_count() or 1))
        rates = f"Tallow {count / own:.0f} images/s, PyTorch {count / min(peer):.0f}"
        print(f"JPEGs, colour jitter {jitter}: {rates}, {min(peer) / own:.1f} times as fast")


def main() -> None:
    comparisons = {comparison.__name__: comparison for comparison in (ctf, csv, large, images)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("comparison", choices=comparisons)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cntk-python", default="python3")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        comparisons[options.comparison](Path(folder), options)


if __name__ == "__main__":
    main()
