"""Writes `logits.json`: what PyTorch computes with the weights of `timm/resnet18.a1_in1k`.

record.py WEIGHTS.safetensors
"""

import json
import struct
import sys
from pathlib import Path

import numpy as np
import torch
import torch.nn.functional as F
from pictures import picture


def read_weights(path: Path) -> dict[str, torch.Tensor]:
    content = path.read_bytes()
    start = 8 + struct.unpack("<Q", content[:8])[0]
    floats = {name: entry for name, entry in json.loads(content[8:start]).items() if entry.get("dtype") == "F32"}
    values = np.frombuffer(content, np.uint8, offset=start)
    return {
        name: torch.tensor(values[slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"]))
        for name, entry in floats.items()
    }


def resnet(weights: dict[str, torch.Tensor], photo: torch.Tensor) -> torch.Tensor:
    def layer(x: torch.Tensor, conv: str, norm: str, stride: int) -> torch.Tensor:
        filters = weights[f"{conv}.weight"]
        statistics = [weights[f"{norm}.{part}"] for part in ("running_mean", "running_var", "weight", "bias")]
        return F.batch_norm(F.conv2d(x, filters, stride=stride, padding=filters.shape[-1] // 2), *statistics)

    centre, spread = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    x = F.max_pool2d(F.relu(layer((photo / 255 - centre) / spread, "conv1", "bn1", 2)), 3, 2, 1)
    for block in (f"layer{stage}.{index}" for stage in range(1, 5) for index in range(2)):
        halves = f"{block}.downsample.0.weight" in weights
        shortcut = layer(x, f"{block}.downsample.0", f"{block}.downsample.1", 2) if halves else x
        inner = F.relu(layer(x, f"{block}.conv1", f"{block}.bn1", 2 if halves else 1))
        x = F.relu(layer(inner, f"{block}.conv2", f"{block}.bn2", 1) + shortcut)
    return F.linear(x.mean((2, 3)), weights["fc.weight"], weights["fc.bias"])[0]


def main() -> None:
    weights = read_weights(Path(sys.argv[1]))
    photos = {
        "small": F.interpolate(torch.tensor(picture(1, 28)), scale_factor=2),
        "large": torch.tensor(picture(3, 224)),
    }
    logits = {name: [round(x, 5) for x in resnet(weights, photo).tolist()] for name, photo in photos.items()}
    Path(__file__).with_name("logits.json").write_text(json.dumps(logits) + "\n")


if __name__ == "__main__":
    main()
