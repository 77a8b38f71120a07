"""Prints the seconds that PyTorch takes for one epoch on a folder of images. Arguments: FOLDER WORKERS JITTER."""

import sys
import time

import torch
from torch import nn
from torchvision import datasets, transforms


def main(folder: str, workers: int, jitter: float) -> None:
    steps = [transforms.RandomResizedCrop(224), transforms.RandomHorizontalFlip()]
    steps += [transforms.ColorJitter(jitter, jitter, jitter)] if jitter else []
    images = datasets.ImageFolder(folder, transforms.Compose([*steps, transforms.ToTensor()]))
    loader = torch.utils.data.DataLoader(images, batch_size=64, shuffle=True, num_workers=workers)
    convolutions = [nn.Conv2d(3, 16, 4, stride=4), nn.ReLU(), nn.Conv2d(16, 32, 3, stride=2), nn.ReLU()]
    network = nn.Sequential(*convolutions, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10))
    learner = torch.optim.SGD(network.parameters(), lr=0.01)
    start = time.perf_counter()
    for x, y in loader:
        learner.zero_grad()
        nn.functional.cross_entropy(network(x), y).backward()
        learner.step()
    print(time.perf_counter() - start)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
