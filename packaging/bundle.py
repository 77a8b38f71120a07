"""Tries a built binary, and packs it with the manual, shell completions and the licences of all that is in it.

    python packaging/bundle.py target/release/tallow [--no-default-features]

The archive goes to `target/bundles`. The option says how the binary was built.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
COMPLETIONS = {"bash": "tallow.bash", "zsh": "_tallow", "fish": "tallow.fish", "powershell": "tallow.ps1"}
NOTICE_NAME = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def output(*command: str | Path, folder: Path = ROOT) -> str:
    return subprocess.run(command, cwd=folder, check=True, stdout=subprocess.PIPE, encoding="utf-8").stdout


def try_out(program: Path) -> None:
    """Far from the source, so that it has only what is built into it."""
    with tempfile.TemporaryDirectory() as folder:
        for words in ["new digits", "train digits --out first", "eval first", "export first --out first.onnx"]:
            output(program, *words.split(), folder=Path(folder))


def is_notice(path: Path) -> bool:
    is_beside_font = path.parent.name == "fonts" and path.suffix == ".txt"
    return path.is_file() and path.suffix != ".rs" and (is_beside_font or bool(NOTICE_NAME.search(path.name)))


def notices(features: list[str]) -> str:
    """Each crate that is linked in, with its licence and where its source is, and then each distinct text."""
    tree = output("cargo", "tree", "--locked", "--edges", "normal,no-proc-macro", "--prefix", "none", *features)
    linked = {" ".join(line.split()[:2]) for line in tree.splitlines()}
    crates: list[str] = []
    users = {(ROOT / "assets/fonts/OFL.txt").read_text("utf-8"): ["the fonts Inter and JetBrains Mono"]}
    for package in json.loads(output("cargo", "metadata", "--locked", "--format-version", "1"))["packages"]:
        name = f"{package['name']} v{package['version']}"
        if name not in linked or package["source"] is None:
            continue
        crates.append(f"{name}: {package['license']}, https://crates.io/crates/{package['name']}/{package['version']}")
        for path in sorted(Path(package["manifest_path"]).parent.rglob("*")):
            if is_notice(path):
                users.setdefault(path.read_text("utf-8", errors="replace"), []).append(name)
    texts = [f"{'=' * 80}\nFor {', '.join(dict.fromkeys(names))}:\n\n{text}" for text, names in users.items()]
    return "\n".join(["Tallow is built with these crates.\n", *crates, "", *texts])


def fill(folder: Path, program: Path, features: list[str]) -> None:
    for name in ["docs", "examples"]:
        shutil.copytree(ROOT / name, folder / name)
    for file in [program, ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "LICENSE"]:
        shutil.copy(file, folder)
    (folder / "THIRD-PARTY.txt").write_text(notices(features), "utf-8")
    (folder / "completions").mkdir()
    for shell, name in COMPLETIONS.items():
        (folder / "completions" / name).write_text(output(program, "completions", shell), "utf-8", newline="\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("program", type=Path)
    parser.add_argument("--no-default-features", action="store_true")
    arguments = parser.parse_args()
    program = arguments.program.resolve()
    features, kind = (["--no-default-features"], "-headless") if arguments.no_default_features else ([], "")

    try_out(program)
    version, host = output(program, "--version").split()[-1], output("rustc", "--print", "host-tuple").strip()
    name = f"tallow{kind}-{version}-{host}"
    with tempfile.TemporaryDirectory() as staging:
        fill(Path(staging, name), program, features)
        packing = "zip" if sys.platform == "win32" else "gztar"
        print(shutil.make_archive(str(ROOT / "target/bundles" / name), packing, staging, name))


if __name__ == "__main__":
    main()
