"""Fills `corpus/` with first inputs for each target, from the project's own small files.

Usage: python3 .fuzz/seed.py PATH_OF_TALLOW
"""

import gzip
import hashlib
import re
import struct
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
LARGEST_SEED_BYTES = 16_000
DIVIDER = b"\n-----\n"
RUN_FILES = ["run.json", "metrics.jsonl", "experiment.toml", "notes.json", "readings.jsonl"]


def files(pattern: str) -> list[bytes]:
    return [path.read_bytes() for path in sorted(ROOT.glob(pattern))]


def members(archive: str, ending: str) -> list[bytes]:
    with zipfile.ZipFile(ROOT / archive) as opened:
        return [opened.read(name) for name in opened.namelist() if name.endswith(ending)]


def first_lines(text: bytes) -> bytes:
    return b"".join(text.splitlines(keepends=True)[:8])


def converted(tallow: str, texts: Iterable[bytes], extension: str) -> Iterator[bytes]:
    for text in texts:
        with tempfile.TemporaryDirectory() as folder:
            source, target = Path(folder, "from.ctf"), Path(folder, f"to.{extension}")
            source.write_bytes(text)
            if subprocess.run([tallow, "data", source, "--out", target], capture_output=True).returncode == 0:
                yield target.read_bytes()


def expressions() -> Iterator[bytes]:
    """Those of the templates, and a call of each function with each kind of input."""
    for text in files("experiments/*/experiment.toml"):
        yield from re.findall(rb'= "(.*\(.*)"', text)
    for name, arguments in re.findall(r"`([\w.]+)\(([^`]*)\)`", (ROOT / "docs/functions.md").read_text()):
        parts = re.split(r", (?=\w+(?:=|,|$))", arguments)
        for node, other in [("x", "y"), ("image", "2"), ("steps", "2"), ("image", "[2, 2]")]:
            given = [part if "=" in part else other if place else node for place, part in enumerate(parts)]
            yield f"{name}({', '.join(part for part in given if 'None' not in part)})".encode()


def runs() -> Iterator[bytes]:
    for record in sorted(ROOT.glob("tests/stored/**/run.json")):
        texts = [path.read_bytes() if (path := record.with_name(name)).exists() else b"" for name in RUN_FILES]
        yield DIVIDER.join(texts)
        yield from (DIVIDER.join([*texts, path.read_bytes()]) for path in record.parent.glob("checkpoints/*"))


def seeds(tallow: str) -> dict[str, Iterable[bytes]]:
    ctf = members("tests/cntk/models.zip", ".ctf")[::5]
    ctf += [first_lines(gzip.decompress(text)) for text in files("experiments/*/test.ctf.gz")]
    features = struct.pack(">iihh6f", 3, 100_000, 8, 9, *range(6))
    kinds = [(8, 1), (9, 1), (11, 2), (12, 4), (13, 4), (14, 8)]
    shapes = [(3,), (2, 3), (1, 2, 2)]
    return {
        "expression": expressions(),
        "experiment": files("experiments/*/experiment.toml")
        + [block for page in files("docs/*.md") for block in re.findall(rb"```toml[^\n]*\n(.*?)```", page, re.DOTALL)],
        "ctf": ctf,
        "cbf": converted(tallow, ctf, "cbf"),
        "csv": map(first_lines, files("experiments/*/*.csv")),
        "idx": [
            struct.pack(f">2xBB{len(shape)}I", kind, len(shape), *shape) + bytes(range(size * count))
            for kind, size in kinds
            for shape, count in zip(shapes, [3, 6, 4], strict=True)
        ],
        "npy": [*converted(tallow, ctf, "npy"), *converted(tallow, ctf[:5], "npz")],
        "htk": [text + DIVIDER + features for text in [b"a.htk\n", b"u.mfc=a.htk[0,1]\nv.mfc=...a.htk[2,2]\n"]],
        "mlf": [b'#!MLF!#\n"*/v.lab"\n0 200000 aa\n.\n"u.lab"\n0 100000 aa\n100000 300000 sil -1.5\n.\n'],
        "mask": members("experiments/unet/masks.zip", "0.png"),
        "model": members("tests/cntk/models.zip", ".model") + files("tests/stored/**/model.safetensors"),
        "events": [text[:2000] for text in files("tests/cli/peers/**/events.*")],
        "cntk_log": files("tests/cli/peers/cntk.log"),
        "run": runs(),
    }


def main() -> None:
    for target, inputs in seeds(sys.argv[1]).items():
        folder = ROOT / ".fuzz/corpus" / target
        folder.mkdir(parents=True, exist_ok=True)
        for seed in inputs:
            if len(seed) <= LARGEST_SEED_BYTES:
                (folder / hashlib.sha1(seed).hexdigest()).write_bytes(seed)


if __name__ == "__main__":
    main()
