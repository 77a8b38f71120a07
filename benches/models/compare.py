"""Times `tallow predict` on models that CNTK saved, beside CNTK itself. `docs/cntk.md` has the method."""

import argparse
import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

PEER = Path(__file__).with_name("cntk_peer.py")
NAMES = ["resnet20", "resnet18", "lstm"]


def measure(tallow: Path, cntk: str, name: str, folder: Path) -> tuple[float, float, float]:
    """The seconds of Tallow's whole command, of CNTK's whole job, and of CNTK's `eval` alone."""
    with (folder / "predicted.jsonl").open("w+") as output:
        start = time.perf_counter()
        command = [tallow, "predict", folder / "saved.model", "--data", folder / "data.ctf", "--json"]
        subprocess.run(list(map(str, command)), stdout=output, check=True)
        seconds = time.perf_counter() - start
        output.seek(0)
        first = json.loads(output.readline())["y"]
    peer = json.loads(subprocess.run([cntk, PEER, "time", name, folder], capture_output=True, check=True).stdout)
    np.testing.assert_allclose(first, peer["first"], 0, 1e-4 * np.abs(first).max())
    return seconds, peer["whole"], peer["predicting"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build")
    parser.add_argument("names", nargs="*", help=f"of {', '.join(NAMES)}; all unless named")
    parser.add_argument("--cntk", required=True, help="a Python with CNTK 2.7")
    parser.add_argument("--rounds", type=int, default=2, help="of which each figure is the best")
    args = parser.parse_intermixed_args()
    print("| model | Tallow | CNTK | ratio | CNTK's `eval` alone | ratio |\n| --- |" + " --: |" * 5)
    for name in args.names or NAMES:
        with tempfile.TemporaryDirectory() as folder:
            subprocess.run([args.cntk, PEER, "make", name, folder], capture_output=True, check=True)
            rounds = [measure(args.tallow, args.cntk, name, Path(folder)) for _ in range(args.rounds)]
        own, whole, alone = np.min(rounds, axis=0)
        print(
            f"| {name} | {own:.2f} s | {whole:.2f} s | {whole / own:.1f} | {alone:.2f} s | {alone / own:.1f} |",
            flush=True,
        )


if __name__ == "__main__":
    main()
