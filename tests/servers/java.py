"""Jars from Maven, and Java programs compiled against them."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from .cache import cached
from .process import run

# Tests are short and share few cores, so start-up time matters more than peak speed.
QUICK_START = ("-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Xss512k")

_POM = """<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>kimport</groupId><artifactId>jars</artifactId><version>0</version>
  <dependencies>{}</dependencies>
</project>
"""
_DEPENDENCY = (
    "<dependency><groupId>{}</groupId><artifactId>{}</artifactId><version>{}</version></dependency>"
)


def jars(name: str, artifacts: Sequence[str]) -> Path:
    """A folder of these `group:artifact:version` jars and all they need."""
    pom = _POM.format("".join(_DEPENDENCY.format(*each.split(":")) for each in artifacts))

    def fetch(folder: Path) -> None:
        (folder / "pom.xml").write_text(pom)
        goal = ["dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory=libs"]
        run(["mvn", "--batch-mode", "--quiet", *goal], cwd=folder)

    return cached(name, pom, fetch) / "libs"


def compiled(source: Path, libs: Path) -> str:
    """The class path of one source file, compiled against a folder of jars."""

    def build(folder: Path) -> None:
        # `path` is about the manifests of other people's jars, not about the source.
        lint = ["-Xlint:all,-path", "-Werror", "-proc:none", "-encoding", "UTF-8"]
        run(["javac", *lint, "-cp", f"{libs}/*", "-d", folder, source])

    return f"{cached(source.stem, source.read_text() + str(libs), build)}:{libs}/*"


def write_properties(path: Path, properties: Mapping[str, object]) -> Path:
    path.write_text("".join(f"{key}={value}\n" for key, value in properties.items()))
    return path
