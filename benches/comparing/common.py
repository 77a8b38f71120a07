"""What the scripts in this folder share."""

import json
import subprocess
from pathlib import Path
from typing import Any

TINY = """
[network]
x = "input([2])"
y = "input([2])"
z = "dense(x, 2)"
loss = "cross_entropy_with_softmax(z, y)"
error = "classification_error(z, y)"
square = "squared_error(z, y)"
size = "reduce_sum(z * z)"
[readers]
train.path = "data.ctf"
test.path = "data.ctf"
[learner]
kind = "sgd"
learning_rate = 0.01
[training]
loss = "loss"
metrics = ["error", "square", "size"]
minibatch = 4
report_every = 1
"""


def write_tiny(folder: Path) -> None:
    """An experiment with four metrics, whose steps cost next to nothing."""
    folder.mkdir(parents=True)
    (folder / "experiment.toml").write_text(TINY)
    rows = (f"|x {n % 7 / 7} {n % 5 / 5} |y {int(n % 7 > n % 5)} {int(n % 7 <= n % 5)}\n" for n in range(100))
    (folder / "data.ctf").write_text("".join(rows))


def tallow(binary: str, *words: object, **settings: object) -> dict[str, Any]:
    """Runs a command, and returns its last line of JSON. In a setting's name, two underscores stand for a dot."""
    changes = [f"--set={key.replace('__', '.')}={value}" for key, value in settings.items()]
    command = [binary, *map(str, words), *changes, "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode not in (0, 3):
        raise SystemExit(done.stderr)
    return dict(json.loads(done.stdout.splitlines()[-1]))
