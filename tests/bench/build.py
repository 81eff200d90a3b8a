"""The Rust programs that the benchmark runs."""

import json
import shutil
import subprocess
from functools import cache
from pathlib import Path

from tests.servers.cache import cache_dir, cached
from tests.servers.process import run

_NATIVE = Path(__file__).parent / "native"
_ROOT = Path(__file__).parents[2]


def _cargo(folder: Path, program: str, *args: str | Path) -> Path:
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    output = subprocess.run([*command, *args], cwd=folder, stdout=subprocess.PIPE, check=True)
    built = (json.loads(line).get("executable") for line in output.stdout.splitlines())
    return next(Path(path) for path in built if path and Path(path).name == program)


@cache
def kimport() -> Path:
    return _cargo(_ROOT, "kimport")


@cache
def native() -> Path:
    """The generator, the librdkafka pipeline and the floor."""
    program = "kimport-bench"
    sources = sorted([*_NATIVE.glob("Cargo.*"), *_NATIVE.glob("src/*.rs")])

    def build(folder: Path) -> None:
        shutil.copy(_cargo(_NATIVE, program, "--target-dir", cache_dir() / "bench-target"), folder)

    return cached(program, "".join(path.read_text() for path in sources), build) / program


@cache
def delay_proxy() -> Path:
    """It needs no crates, so it is built alone, in seconds."""
    source = Path(__file__).with_name("delay.rs")

    def build(folder: Path) -> None:
        run(["rustc", "--edition=2024", "-O", "-Dwarnings", "--out-dir", folder, source], cwd=_ROOT)

    return cached("delay", source.read_text(), build) / "delay"
