"""PyTorch's DistributedDataParallel over gloo, on two single-threaded ranks.

`torch_peer.py SECONDS NAME…` prints a name and its samples/s a line.
"""

import ctypes
import itertools
import os
import sys
import tempfile
import time

import torch
from torch import Tensor, distributed, nn
from torch.nn import functional as F
from training import LONGEST, NETWORKS, SHORTEST, TAGS, WORDS

RANKS = 2
PADDING = -100
STEPS_A_LOOK = 10


class Tagger(nn.Module):
    """It pads, since PyTorch's fused LSTM on padded input is faster than its packed one."""

    def __init__(self) -> None:
        super().__init__()
        self.words, self.cell, self.tags = nn.Embedding(WORDS, 150), nn.LSTM(150, 300), nn.Linear(300, TAGS)

    def forward(self, words: Tensor) -> Tensor:
        logits: Tensor = self.tags(self.cell(self.words(words))[0])
        return logits.flatten(0, 1)


def model_of(name: str) -> nn.Module:
    if name == "lstm":
        return Tagger()
    return nn.Sequential(nn.Linear(784, 400), nn.ReLU(True), nn.Linear(400, 400), nn.ReLU(True), nn.Linear(400, 10))


def minibatch(name: str) -> tuple[Tensor, Tensor]:
    """One rank's part."""
    count = NETWORKS[name].minibatch // RANKS
    if name != "lstm":
        return torch.rand(count, 784), torch.randint(10, (count,))
    lengths = torch.randint(SHORTEST, LONGEST + 1, (count,))
    words = torch.randint(WORDS, (int(lengths.max()), count))
    return words, torch.where(torch.arange(len(words))[:, None] < lengths, words % TAGS, PADDING).flatten()


def measure(name: str, seconds: float) -> float:
    model = nn.parallel.DistributedDataParallel(model_of(name), gradient_as_bucket_view=True, static_graph=True)
    learner = torch.optim.Adam(model.parameters(), fused=True)
    made = [minibatch(name) for _ in range(20)]
    minibatches = itertools.cycle((x, labels, int((labels != PADDING).sum())) for x, labels in made)

    def steps() -> int:
        samples = 0
        for x, labels, count in itertools.islice(minibatches, STEPS_A_LOOK):
            learner.zero_grad()
            F.cross_entropy(model(x), labels, ignore_index=PADDING).backward()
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
    torch.manual_seed(rank)
    distributed.init_process_group("gloo", f"file://{meeting_place}/store", rank=rank, world_size=RANKS)
    for name in names:
        rate = measure(name, seconds)
        if rank == 0:
            print(name, rate, flush=True)
    distributed.destroy_process_group()


if __name__ == "__main__":
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.start_processes(
            work, (scratch, float(sys.argv[1]), sys.argv[2:]), RANKS, start_method="fork"
        )
