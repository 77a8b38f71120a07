"""Fits the cost of a step to runs across two network namespaces, and works it out for up to 64 machines.

`docs/workers.md` has the model.
"""

import argparse
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from workers_link import two_machines
from workers_runs import train
from workloads import WORKLOADS, write

METHODS = ("data_parallel", "quantized", "block_momentum")
# Each worker's part of the minibatch. A block is 20 steps.
PARTS = {"tiny": 8, "mlp": 256, "tagger": 32, "resnet20": 16}
BLOCK_STEPS = 20
MEASURED_GIGABITS = (1, 10)
GIGABITS, MACHINES = (1, 10, 100), (8, 64)
TERMS = ("share of the step lost to waiting", "µs a message", "ns a byte", "ns a quantized byte", "of the wire's time")


@dataclass(frozen=True)
class Step:
    """One worker's step: its seconds alone, and what it sends."""

    name: str
    method: str
    alone: float
    messages: float
    bytes: float
    gigabits: float

    def terms(self) -> list[float]:
        quantized = self.bytes if self.method == "quantized" else 0
        wire = 8e-9 * self.bytes / self.gigabits
        return [self.alone, 1e-6 * self.messages, 1e-9 * self.bytes, 1e-9 * quantized, wire]

    def among(self, machines: int, gigabits: float) -> "Step":
        """From a step of two workers. A message goes to each other worker, and a sum takes its length twice at most."""
        messages, sent = self.messages * (machines - 1), self.bytes * 2 * (machines - 1) / machines
        return replace(self, messages=messages, bytes=sent, gigabits=gigabits)

    def seconds(self, costs: list[float]) -> float:
        return self.alone + float(np.dot(self.terms(), costs))


def measure(tallow: Path, name: str, seconds: float) -> list[tuple[Step, float]]:
    """Each step with its measured seconds."""
    part, measured = PARTS[name], []
    with tempfile.TemporaryDirectory() as scratch:
        folder, common = Path(scratch, name), [f"training.max_seconds={seconds}", "training.report_every=10"]
        write(replace(WORKLOADS[name], minibatch=2 * part), folder, 5 * BLOCK_STEPS)
        run = train(tallow, folder, [*common, f"training.minibatch.sequences={part}"], 1)
        alone = 1 / run.per_second("step")
        block = f"distributed.block_size={round(2 * BLOCK_STEPS * run.per_second('samples') * alone)}"
        for gigabits in MEASURED_GIGABITS:
            with two_machines(gigabits) as launcher:
                for method in METHODS[: 1 if name == "tiny" else None]:
                    settings = [*common, f"distributed.method={method}", *[block] * (method == "block_momentum")]
                    run = train(tallow, folder, settings, launcher)
                    messages, sent = map(run.sent_per_step, ("sent_messages", "sent_bytes"))
                    measured.append((Step(name, method, alone, messages, sent, gigabits), 1 / run.per_second("step")))
    return measured


def fit(measured: list[tuple[Step, float]]) -> list[float]:
    """The least squares of the relative errors, leaving out the terms that would come out negative."""
    terms = np.array([np.divide(step.terms(), seconds) for step, seconds in measured])
    excess = np.array([1 - step.alone / seconds for step, seconds in measured])
    while (costs := np.linalg.lstsq(terms, excess, rcond=None)[0]).min() < -1e-9:
        terms[:, costs.argmin()] = 0
    return [max(0.0, float(cost)) for cost in costs]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tallow", type=Path, help="a release build with the feature `mpi`")
    parser.add_argument("--seconds", type=float, default=3.0)
    args = parser.parse_args()

    measured = [one for name in PARTS for one in measure(args.tallow, name, args.seconds)]
    costs = fit(measured)
    print("; ".join(f"{cost:.3g} {term}" for cost, term in zip(costs, TERMS)))
    print("\n| network | method | Gbit/s | ms alone | messages | bytes | ms measured | ms fitted |")
    print("| --- | --- |" + " --: |" * 6)
    for step, seconds in measured:
        sent = f"{step.messages:.1f} | {step.bytes:,.0f}"
        times = f"{1e3 * seconds:.3f} | {1e3 * step.seconds(costs):.3f}"
        print(f"| `{step.name}` | `{step.method}` | {step.gigabits} | {1e3 * step.alone:.3f} | {sent} | {times} |")

    cases = [(machines, gigabits) for machines in MACHINES for gigabits in GIGABITS]
    print(f"\n| network | method | {' | '.join(f'{machines} at {gigabits}' for machines, gigabits in cases)} |")
    print("| --- | --- |" + " --: |" * len(cases))
    for step in (step for step, _ in measured if step.name != "tiny" and step.gigabits == MEASURED_GIGABITS[0]):
        gains = (machines * step.alone / step.among(machines, gigabits).seconds(costs) for machines, gigabits in cases)
        print(f"| `{step.name}` | `{step.method}` | {' | '.join(f'{gain:.1f}' for gain in gains)} |")


if __name__ == "__main__":
    main()
