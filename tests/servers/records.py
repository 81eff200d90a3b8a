"""What Kafka's own consumer reads: the reference that an import is compared with."""

import json
from pathlib import Path
from typing import TypedDict

from .java import QUICK_START, compiled
from .kafka import kafka_jars
from .process import run


class Record(TypedDict):
    """One message. Bytes are base64, and the timestamp is in milliseconds."""

    topic: str
    partition: int
    offset: int
    timestamp: int | None
    key: str | None
    value: str | None
    headers: list[list[str | None]]


def consume(bootstrap: str, *topics: str) -> list[Record]:
    """Every committed message of these topics, ordered by topic, partition and offset."""
    class_path = compiled(Path(__file__).with_name("Dump.java"), kafka_jars())
    lines = run(["java", *QUICK_START, "-cp", class_path, "Dump", bootstrap, *topics])
    return [json.loads(line) for line in lines.splitlines()]
