"""The benchmark's broker, and topics that stay loaded from one invocation to the next."""

import json
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.servers import Kafka, cache_dir
from tests.servers.process import HOST, run
from tests.servers.security import PASSWORD, USER, add_scram_user, make_certificates, tls_properties

from . import build, clients
from .cases import MB, Data

JVM = ("-Xms1g", "-Xmx1g", "-XX:+UseParallelGC")
_MECHANISM = "SCRAM-SHA-512"


def _home() -> Path:
    return cache_dir() / "bench-kafka"


@contextmanager
def broker() -> Iterator[Kafka]:
    """It has a plaintext listener, and one for TLS with SCRAM."""
    with tempfile.TemporaryDirectory(prefix="bench-tls-", dir=cache_dir()) as folder:
        make_certificates(Path(folder))
        plain, secure = f"PLAINTEXT://{HOST}:{{port}}", f"SASL_SSL://{HOST}:{{extra_port}}"
        login = "org.apache.kafka.common.security.scram.ScramLoginModule required;"
        properties = {
            "listeners": f"{plain},{secure}{{controller}}",
            "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,SASL_SSL:SASL_SSL,CONTROLLER:PLAINTEXT",
            "sasl.enabled.mechanisms": _MECHANISM,
            f"listener.name.sasl_ssl.{_MECHANISM.lower()}.sasl.jaas.config": login,
            **tls_properties(Path(folder)),
        }
        with Kafka(properties=properties, directory=_home(), jvm=JVM) as kafka:
            receipt = _home() / "secure.json"
            # The user stays in the broker's data, as the receipt does.
            if not receipt.exists():
                add_scram_user(kafka)
            connection = {
                "brokers": f"{HOST}:{kafka.extra_ports[1]}",
                "tls": {"ca_file": f"{folder}/ca.pem"},
                "sasl": {"mechanism": _MECHANISM, "username": USER, "password": PASSWORD},
            }
            receipt.write_text(json.dumps(connection))
            yield kafka


def secure_connection() -> dict[str, object]:
    """An import's keys for the running broker's secure listener."""
    return dict(json.loads((_home() / "secure.json").read_text()))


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

    def check(
        self, table: Path | str, options: Mapping[str, str] | None = None, filtered: int = 0
    ) -> None:
        """Fails if a table has lost or repeated any of this topic's messages.

        Where a rule has `filtered` some, only the number of the rest can be checked.
        """
        ends = enumerate(self.end_offsets)
        expected = {partition: (end, end * (end - 1) // 2) for partition, end in ends if end}
        found = clients.call(clients.stored_offsets, table, options)
        rows = sum(count for count, _ in found.values())
        if rows + filtered != self.messages or (found != expected and not filtered):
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
