"""What is measured. A variant is one more line in `CASES`."""

from collections.abc import Mapping
from dataclasses import dataclass, field

MB = 1 << 20

# The keys of the generator's JSON objects, for the contenders that need a schema.
JSON_FIELDS = {
    "time": "string",
    "level": "string",
    "service": "string",
    "trace_id": "string",
    "client_ip": "string",
    "method": "string",
    "path": "string",
    "status": "long",
    "duration_ms": "long",
    "user_agent": "string",
    "message": "string",
}


@dataclass(frozen=True)
class Data:
    """The contents of a topic."""

    # One of the generator's kinds: text, short, long, json or sparse.
    kind: str = "text"
    partitions: int = 16
    codec: str = "lz4"
    # Bytes in a batch before compression.
    batch: int = 128 << 10
    # With keys, messages have headers too.
    keys: int = 0
    # The part of `--size` that is loaded, unless a number of messages is given.
    share: float = 1
    messages: int | None = None

    @property
    def format(self) -> str:
        return "json" if self.kind in ("json", "sparse") else "text"


@dataclass(frozen=True)
class Case:
    data: Data
    contenders: tuple[str, ...] = ("kimport",)
    # Settings for kimport's logstore and import.
    store: Mapping[str, object] = field(default_factory=dict)
    source: Mapping[str, object] = field(default_factory=dict)
    # The case that this is a variant of.
    versus: str | None = None
    # Makes this a case of reading a store, with this `--output`.
    read: str | None = None
    # What surrounds kimport, if more than a broker and a folder; `contenders` lists the names.
    setup: str | None = None
    # With the `s3` setup: the milliseconds that proxies add to a round trip.
    delay: int | None = None
    # A case that takes many samples in one run is not repeated.
    once: bool = False

    @property
    def drains(self) -> bool:
        """Whether the work is the topic's data, so that a speed in MB means something."""
        return self.setup not in ("topics", "imports", "latency", "idle")


_ALL = ("kimport", "librdkafka", "librdkafka-malloc", "floor", "spark", "connect")
_READERS = ("kimport", "polars")
_TEXT = Data()
_JSON = Data("json")
_TINY = Data(partitions=1, messages=100)
_KEYED = Data(keys=100_000)


def _shards(count: int, rate: str = "unlimited") -> dict[str, object]:
    return {"shards": count, "max_shards": count, "shard_rate": rate}


CASES = {
    "text": Case(_TEXT, _ALL),
    "json": Case(_JSON, _ALL),
    "partitions-1": Case(Data(partitions=1), versus="text"),
    "partitions-1000": Case(Data(partitions=1000), versus="text"),
    "codec-none": Case(Data(codec="none"), versus="text"),
    "codec-gzip": Case(Data(codec="gzip"), versus="text"),
    "codec-snappy": Case(Data(codec="snappy"), versus="text"),
    "codec-zstd": Case(Data(codec="zstd"), versus="text"),
    # Loading takes a request for each batch, so this has less data.
    "batch-1kb": Case(Data(batch=1 << 10, share=1 / 4), versus="text"),
    "batch-1mb": Case(Data(batch=MB), versus="text"),
    "message-50b": Case(Data("short"), versus="text"),
    "message-100kb": Case(Data("long"), versus="text"),
    "keyed-balanced": Case(_KEYED, store=_shards(256), versus="text"),
    "keyed-key": Case(
        _KEYED, store=_shards(256), source={"routing": "key"}, versus="keyed-balanced"
    ),
    "shards-256": Case(_TEXT, store=_shards(256, "5MiB"), versus="text"),
    # The rate limit sets this one's speed, so more data would only take longer.
    "shards-8": Case(Data(share=1 / 4), store=_shards(8, "5MiB")),
    "json-sparse": Case(Data("sparse"), versus="json"),
    "startup": Case(Data(messages=1000)),
    "tls-scram": Case(_TEXT, setup="tls-scram", versus="text"),
    "s3": Case(_TEXT, setup="s3", versus="text"),
    "s3-delay-0ms": Case(_TEXT, setup="s3", delay=0, versus="s3"),
    "s3-delay-50ms": Case(_TEXT, setup="s3", delay=50, versus="s3-delay-0ms"),
    "listen": Case(_TEXT, setup="listen", versus="text"),
    "upkeep": Case(_TEXT, setup="upkeep", versus="text"),
    "topics-10000": Case(_TINY, setup="topics"),
    "imports-200": Case(_TINY, setup="imports"),
    "latency": Case(_TINY, setup="latency", once=True),
    "idle-10000": Case(_TINY, setup="idle", once=True),
    "read-raw": Case(_TEXT, _READERS, read="raw"),
    "read-json": Case(_TEXT, _READERS, read="json"),
    "read-objects": Case(_JSON, _READERS, read="raw"),
}
