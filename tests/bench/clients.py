"""Work that needs other people's Python packages, done in a second process.

On Linux a child's peak RSS starts from its parent's, so the process that starts the contenders
must stay small. That is why each function imports what it needs.
"""

import time
from collections.abc import Callable, Mapping
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import ParamSpec, TypeVar

_P = ParamSpec("_P")
_T = TypeVar("_T")


@cache
def _worker() -> ProcessPoolExecutor:
    return ProcessPoolExecutor(1, get_context("spawn"))


def call(function: Callable[_P, _T], *args: _P.args, **kwargs: _P.kwargs) -> _T:
    return _worker().submit(function, *args, **kwargs).result()


def create_topic(brokers: str, topic: str, partitions: int) -> None:
    """Makes an empty topic, in place of any that has this name."""
    from confluent_kafka.admin import AdminClient, NewTopic

    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 4})
    if topic in admin.list_topics(timeout=60).topics:
        admin.delete_topics([topic])[topic].result()
    admin.create_topics([NewTopic(topic, partitions, 1)])[topic].result()
    while topic not in admin.list_topics(timeout=60).topics:
        time.sleep(0.05)


def end_offsets(brokers: str, topic: str) -> list[int]:
    """Each partition's end offset; none if there is no such topic."""
    from confluent_kafka import KafkaException

    # A broker that has just started does not lead its partitions yet.
    deadline = time.monotonic() + 120
    while True:
        try:
            return _end_offsets(brokers, topic)
        except KafkaException as error:
            if time.monotonic() > deadline:
                raise RuntimeError(f"{brokers} gives no offsets for {topic}: {error}") from None
            time.sleep(0.1)


def _end_offsets(brokers: str, topic: str) -> list[int]:
    from confluent_kafka import TopicPartition
    from confluent_kafka.admin import AdminClient, OffsetSpec

    admin = AdminClient({"bootstrap.servers": brokers, "log_level": 4})
    found = admin.list_topics(timeout=60).topics.get(topic)
    if found is None:
        return []
    latest = {TopicPartition(topic, n): OffsetSpec.latest() for n in sorted(found.partitions)}
    replies = admin.list_offsets(latest, request_timeout=60)
    return [replies[partition].result().offset for partition in latest]


def stored_offsets(
    table: Path | str, options: Mapping[str, str] | None
) -> dict[int, tuple[int, int]]:
    """Each partition's messages and the sum of their offsets, in a Delta table or Parquet folder."""
    import polars as pl

    if options or Path(table, "_delta_log").exists():
        rows = pl.scan_delta(table, storage_options=dict(options) if options else None)
        if "_item" in rows.collect_schema():
            rows = rows.filter(_item=0)
    else:
        rows = pl.scan_parquet(Path(table, "**/*.parquet"))
    # Iceberg keeps the name `_partition` for itself, so the other contenders all use a longer one.
    partition = pl.col("^(_kafka)?_partition$")
    sums = rows.group_by(partition).agg(pl.len(), pl.sum("_offset")).collect(engine="streaming")
    # Logs that came over HTTP have no partition.
    return {number: (count, total) for number, count, total in sums.drop_nulls().iter_rows()}


@cache
def count_logs(store: Path, clause: str) -> int:
    """How many logs of a store this SQL clause selects, by DuckDB."""
    import duckdb
    from deltalake import DeltaTable

    query = f"SELECT count(*) FROM (FROM read_parquet($files, union_by_name = true) {clause})"
    [(count,)] = duckdb.execute(query, {"files": DeltaTable(store).file_uris()}).fetchall()
    return int(count)


def produce_times(brokers: str, places: list[tuple[str, int]], interval: float = 0) -> float:
    """Sends the time on the monotonic clock to each topic and partition in turn.

    Returns the longest that the broker took to acknowledge one.
    """
    from confluent_kafka import Producer

    producer = Producer({"bootstrap.servers": brokers, "log_level": 4})
    for topic in {topic for topic, _ in places}:
        producer.list_topics(topic, timeout=60)
    waits: list[float] = []
    start = time.monotonic()
    for turn, (topic, partition) in enumerate(places):
        time.sleep(max(0, start + turn * interval - time.monotonic()))
        producer.produce(
            topic,
            str(time.monotonic()),
            partition=partition,
            on_delivery=lambda _, message: waits.append(message.latency() or 0.0),
        )
        producer.poll(0)
    if unsent := producer.flush(300):
        raise RuntimeError(f"{unsent} messages were not produced")
    return max(waits)
