"""The benchmark's broker, and topics that stay loaded from one invocation to the next."""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.servers import Kafka, cache_dir
from tests.servers.process import run

from . import build, clients
from .cases import MB, Data


def _home() -> Path:
    return cache_dir() / "bench-kafka"


def broker() -> Kafka:
    return Kafka(directory=_home(), jvm=("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC"))


@dataclass(frozen=True)
class Topic:
    brokers: str
    name: str
    data: Data
    value_bytes: int
    end_offsets: list[int]

    @property
    def messages(self) -> int:
        return sum(self.end_offsets)

    def segments(self) -> list[Path]:
        folders = (_home() / f"broker-1/{self.name}-{n}" for n in range(self.data.partitions))
        return [segment for folder in folders for segment in sorted(folder.glob("*.log"))]

    def warm(self) -> None:
        """Brings the topic into the page cache, so that no contender pays for the disk."""
        buffer = bytearray(MB)
        for segment in self.segments():
            with segment.open("rb", buffering=0) as file:
                while file.readinto(buffer):
                    pass

    def check(self, table: Path) -> None:
        """Fails if a table has lost or repeated any of this topic's messages."""
        ends = enumerate(self.end_offsets)
        expected = {partition: (end, end * (end - 1) // 2) for partition, end in ends if end}
        found = clients.call(clients.stored_offsets, table)
        if found != expected:
            rows = sum(count for count, _ in found.values())
            raise RuntimeError(f"offsets are lost or repeated: {rows} rows for {self.messages}")


def load(brokers: str, data: Data, size: int) -> Topic:
    """The topic for `size` MB of this data, which is produced unless it is already there."""
    limit = int(size * MB * data.share)
    amount = f"{data.messages}msg" if data.messages else f"{limit / MB:g}mb"
    name = f"bench-{data.kind}-{amount}-p{data.partitions}-{data.codec}-b{data.batch}-k{data.keys}"
    receipt = _home() / f"{name}.json"

    def loaded() -> Topic | None:
        if not receipt.exists():
            return None
        written = json.loads(receipt.read_text())
        ends = clients.call(clients.end_offsets, brokers, name)
        topic = Topic(brokers, name, data, written["bytes"], ends)
        return topic if topic.messages == written["messages"] else None

    if topic := loaded():
        return topic
    print(f"loading {name}", file=sys.stderr)
    clients.call(clients.create_topic, brokers, name, data.partitions)
    options = {
        "brokers": brokers,
        "topic": name,
        "kind": data.kind,
        "partitions": data.partitions,
        "codec": data.codec,
        "batch": data.batch,
        "keys": data.keys,
        "bytes": sys.maxsize if data.messages else limit,
        "messages": data.messages or sys.maxsize,
    }
    receipt.write_text(run([build.native(), "produce", *arguments(options)]))
    if topic := loaded():
        return topic
    raise RuntimeError(f"{name} does not hold every message that was produced; load it again")


def arguments(options: dict[str, object]) -> list[str]:
    return [word for name, value in options.items() for word in (f"--{name}", str(value))]
