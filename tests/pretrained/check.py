"""Holds the ResNet-18 of `fashion-finetune` against PyTorch's logits, as it is and on a photo of full size.

    check.py TALLOW

Tallow fetches the weights, which are 47 MB, into its cache.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from pictures import picture

TOLERANCE = 1e-3


def tallow(*words: object) -> str:
    return subprocess.run([sys.argv[1], *map(str, words)], stdout=subprocess.PIPE, text=True, check=True).stdout


def main() -> None:
    expected = json.loads(Path(__file__).with_name("logits.json").read_text())
    with tempfile.TemporaryDirectory() as scratch:
        file, data = Path(scratch, "experiment.toml"), Path(scratch, "picture.npy")
        tallow("new", scratch, "--template", "fashion-finetune")
        small = file.read_text().split("[expect]")[0] + '[readers.test]\npath = "picture.npy"\n'
        large = re.sub(r"(?m)^photo .*", 'photo = "image"', small).replace("[1, 28, 28]", "[3, 224, 224]")
        for name, text, values in (("small", small, picture(1, 28)), ("large", large, picture(3, 224))):
            file.write_text(text)
            np.save(data, values)
            actual = json.loads(tallow("predict", scratch, "--node", "imagenet", "--json"))["imagenet"]
            difference = np.abs(np.subtract(actual, expected[name])).max()
            print(f"{name}: the logits differ from PyTorch's by at most {difference:.1e}")
            assert difference < TOLERANCE


if __name__ == "__main__":
    main()
