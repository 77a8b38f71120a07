"""Times two single-threaded workers beside one, and beside PyTorch's DDP. `docs/workers.md` has the method."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from workers_runs import Launcher, train
from workloads import WORKLOADS, write

MPIRUN = "mpirun --allow-run-as-root --mca pml ob1 --mca btl self,vader -n 2"
PEERED = ("mlp", "tagger")


def two_ranks(command: Sequence[str]) -> Sequence[str]:
    return [*MPIRUN.split(), *command]


def peer(python: str, names: list[str], seconds: float) -> dict[str, float]:
    command = [python, str(Path(__file__).with_name("ddp_peer.py")), str(seconds), *names]
    lines = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.splitlines()
    return {name: float(rate) for name, rate in map(str.split, lines)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build with the feature `mpi`")
    parser.add_argument("names", nargs="*", default=["mlp", "tagger", "resnet20"])
    parser.add_argument("--torch", default=sys.executable, help="a Python with PyTorch, or '' to leave it out")
    parser.add_argument("--seconds", type=float, default=3.0)
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_intermixed_args()

    teams: dict[str, int | Launcher] = {"one": 1, "threads": 2, "ranks": two_ranks}
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    settings = [f"training.max_seconds={args.seconds}"]
    peered = [name for name in args.names if name in PEERED and args.torch]
    with tempfile.TemporaryDirectory() as scratch:
        for name in args.names:
            write(WORKLOADS[name], Path(scratch, name), 50)
        for _ in range(args.rounds):
            for name, team in ((name, team) for name in args.names for team in teams):
                run = train(args.tallow, Path(scratch, name), settings, teams[team])
                rates[name, team].append(run.per_second("samples"))
            for name, rate in (peer(args.torch, peered, args.seconds) if peered else {}).items():
                rates[name, "torch"].append(rate)

    print("| network | 1 worker | 2 threads | 2 ranks | over 1 worker | PyTorch, 2 ranks | over PyTorch |")
    print("| --- |" + " --: |" * 6)
    for name in args.names:
        one, threads, ranks, torch = (statistics.median(rates[name, team] or [0]) for team in (*teams, "torch"))
        beside = f"{torch:,.0f} | {ranks / torch:.2f}" if torch else " | "
        print(f"| `{name}` | {one:,.0f} | {threads:,.0f} | {ranks:,.0f} | {ranks / one:.2f} | {beside} |")


if __name__ == "__main__":
    main()
