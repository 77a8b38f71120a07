"""PyTorch's DistributedDataParallel over gloo, on two single-threaded ranks.

`ddp_peer.py SECONDS NAME…` prints a name and its samples/s a line.
"""

import ctypes
import itertools
import os
import random
import sys
import tempfile
import time
from dataclasses import replace

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from torch_peer import LEARNERS, NETWORKS, Dense, minibatch
from workloads import WORKLOADS, Workload

RANKS = 2
PADDING = -100
STEPS_A_LOOK = 10


def part_of(workload: Workload) -> tuple[Tensor, Tensor]:
    """One rank's part of a minibatch. Sequences are padded to its longest, since PyTorch's fused LSTM wants that."""
    x, labels = minibatch(replace(workload, minibatch=workload.minibatch // RANKS))
    if not workload.steps:
        return x, labels
    lengths = torch.tensor(random.choices(workload.lengths(), k=x.shape[1]))
    is_real = torch.arange(int(lengths.max()))[:, None] < lengths
    return x[: len(is_real)], torch.where(is_real.flatten(), labels[: is_real.numel()], PADDING)


def measure(name: str, seconds: float) -> float:
    workload, layers = WORKLOADS[name], nn.Sequential(*NETWORKS[name]())
    model = nn.parallel.DistributedDataParallel(layers, gradient_as_bucket_view=True, static_graph=True)
    learner = LEARNERS[workload.learner](model.parameters())
    made = [part_of(workload) for _ in range(20)]
    minibatches = itertools.cycle((x, labels, int((labels != PADDING).sum())) for x, labels in made)

    def steps() -> int:
        samples = 0
        for x, labels, count in itertools.islice(minibatches, STEPS_A_LOOK):
            learner.zero_grad()
            F.cross_entropy(model(x).flatten(0, -2), labels, ignore_index=PADDING).backward()
            learner.step()
            samples += count
        return samples

    # The ranks agree on the number of steps first, so that the timed part has no exchange but DDP's own.
    steps()
    start = time.perf_counter()
    steps()
    looks = torch.tensor(max(2, round(seconds / (time.perf_counter() - start))))
    distributed.broadcast(looks, 0)
    start = time.perf_counter()
    samples = torch.tensor(sum(steps() for _ in range(int(looks))))
    elapsed = time.perf_counter() - start
    distributed.all_reduce(samples)
    return int(samples) / elapsed


def work(rank: int, meeting_place: str, seconds: float, names: list[str]) -> None:
    # glibc would hand large freed blocks back to the system, and fault them in again at each step.
    m_trim_threshold, m_mmap_max = -1, -4
    ctypes.CDLL(None).mallopt(m_trim_threshold, 2**31 - 1)
    ctypes.CDLL(None).mallopt(m_mmap_max, 0)
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    random.seed(rank)
    distributed.init_process_group("gloo", f"file://{meeting_place}/store", rank=rank, world_size=RANKS)
    for name in names:
        rates = []
        for as_convolution in (False, True):
            Dense.as_convolution = as_convolution
            rates.append(measure(name, seconds / 2))
        if rank == 0:
            print(name, max(rates), flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            work, (scratch, float(sys.argv[1]), sys.argv[2:]), RANKS, start_method="fork"
        )
