"""The Rust programs that the benchmark runs."""

import json
import shutil
import subprocess
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from tests.servers.cache import cache_dir, cached
from tests.servers.process import run

_NATIVE = Path(__file__).parent / "native"
_ROOT = Path(__file__).parents[2]


def _cargo(folder: Path, *args: str | Path) -> dict[str, Path]:
    """The programs that a release build makes, by name."""
    command = [
        "cargo",
        "build",
        "--release",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    output = subprocess.run([*command, *args], cwd=folder, stdout=subprocess.PIPE, check=True)
    built = (it for it in map(json.loads, output.stdout.splitlines()) if it.get("executable"))
    return {it["target"]["name"]: Path(it["executable"]) for it in built}


@dataclass(frozen=True)
class Programs:
    """The binary, and a program that does its commands' work through the library."""

    given_kimport: Path | None
    given_library: Path | None

    @cached_property
    def _built(self) -> dict[str, Path]:
        return _cargo(_ROOT, "--package=kafka-import-cli", "--bin=kimport", "--bench=library")

    @property
    def kimport(self) -> Path:
        return self.given_kimport or self._built["kimport"]

    @property
    def library(self) -> Path:
        return self.given_library or self._built["library"]


@cache
def native() -> Path:
    """The generator, the librdkafka pipeline and the floor."""
    program = "kimport-bench"
    sources = sorted([*_NATIVE.glob("Cargo.*"), *_NATIVE.glob("src/*.rs")])

    def build(folder: Path) -> None:
        shutil.copy(_cargo(_NATIVE, "--target-dir", cache_dir() / "bench-target")[program], folder)

    return cached(program, "".join(path.read_text() for path in sources), build) / program


@cache
def delay_proxy() -> Path:
    """It needs no crates, so it is built alone, in seconds."""
    source = Path(__file__).with_name("delay.rs")

    def build(folder: Path) -> None:
        run(["rustc", "--edition=2024", "-O", "-Dwarnings", "--out-dir", folder, source], cwd=_ROOT)

    return cached("delay", source.read_text(), build) / "delay"
