"""One run of one case, and kimport's commands for it."""

import json
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from tests.servers import Minio
from tests.servers.process import Command, Server, run

from . import build
from .cases import Case
from .measure import Sample
from .topics import Topic

Table = Mapping[str, object]


@dataclass
class Shared:
    """What stays from one run to the next."""

    folder: Path
    servers: ExitStack

    @cached_property
    def minio(self) -> Minio:
        return self.servers.enter_context(Minio())


@dataclass(frozen=True)
class Job:
    case: Case
    topic: Topic
    # An empty folder for this run alone.
    folder: Path
    shared: Shared
    binary: Path | None

    @property
    def table(self) -> Path:
        return self.folder / "table"

    @property
    def kimport(self) -> Path:
        return self.binary or build.kimport()

    @property
    def source(self) -> Table:
        topic = self.topic
        keys = {"brokers": topic.brokers, "topics": [topic.name], "format": topic.data.format}
        return {**keys, **self.case.source}

    def command(self, store: Path | str, imports: Table, **settings: object) -> Command:
        """`kimport run`, with these imports and these further settings of the store."""
        logstore = {"url": str(store), "shard_rate": "unlimited", **self.case.store, **settings}
        config = self.folder / "kimport.toml"
        config.write_text("".join(_toml({"logstores": {"bench": logstore}, "imports": imports})))
        return [self.kimport, "run", "--config", config]

    def drain(self, store: Path | str, **source: object) -> Command:
        return [*self.command(store, {"bench": {**self.source, **source}}), "--until-caught-up"]

    def status(self, store: Path | str, *launcher: str) -> dict[str, Any]:
        return dict(json.loads(run([*launcher, self.kimport, "status", store, "--json"])))

    def checked(self, sample: Sample) -> Sample:
        self.topic.check(self.table)
        # Hadoop puts a checksum beside each local file, which no real store would hold.
        files = (path for path in self.table.rglob("*") if path.is_file() and path.suffix != ".crc")
        return replace(sample, stored=sum(path.stat().st_size for path in files))

    @contextmanager
    def running(self, name: str, command: Command) -> Iterator[Server]:
        server = Server(command, self.folder / f"{name}.log")
        server.start()
        try:
            yield server
        finally:
            server.stop(kill=True)


def _toml(table: Table, prefix: str = "") -> Iterator[str]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _toml(value, f'{prefix}"{key}".')
        else:
            yield f'{prefix}"{key}" = {json.dumps(value)}\n'
