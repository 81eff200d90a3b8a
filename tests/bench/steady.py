"""An import that has caught up and runs on."""

import statistics
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from tests.servers import Kafka
from tests.servers.process import Server

from . import clients
from .job import Job
from .measure import Sample, usage_so_far
from .topics import JVM

_RATE, _SECONDS = 200, 10
_SETTLE, _WATCH = 5, 20


@contextmanager
def _caught_up(job: Job, brokers: str, topics: list[str], partitions: int) -> Iterator[Server]:
    """A running import of new topics, once it has stored one message from each partition."""
    for topic in topics:
        clients.call(clients.create_topic, brokers, topic, partitions)
    places = [(topic, number) for topic in topics for number in range(partitions)]
    clients.call(clients.produce_times, brokers, places)
    command = job.command(job.table, {"bench": {"brokers": brokers, "topics": topics}})
    with job.running("kimport", command) as importer:
        importer.wait_until(lambda: any(job.table.glob("_delta_log/*1.json")))
        importer.wait_until(lambda: job.status(job.table)["logs"] == len(places))
        yield importer


def latency(job: Job) -> Sample:
    brokers, topic, partitions = job.topic.brokers, "bench-latency", 16
    places = [(topic, turn % partitions) for turn in range(_RATE * _SECONDS)]
    follow = [str(job.kimport), "read", str(job.table), "--follow"]
    with (
        _caught_up(job, brokers, [topic], partitions) as importer,
        subprocess.Popen(follow, stdout=subprocess.PIPE) as reader,
        ThreadPoolExecutor(1) as pool,
    ):
        assert reader.stdout
        watchdog = threading.Timer(_SECONDS + 60, reader.kill)
        watchdog.start()
        try:
            for _ in range(partitions):
                reader.stdout.readline()
            sending = pool.submit(clients.call, clients.produce_times, brokers, places, 1 / _RATE)
            lines = zip(places, reader.stdout, strict=False)
            waits = [time.monotonic() - float(line) for _, line in lines]
            slowest = sending.result()
        finally:
            watchdog.cancel()
            reader.kill()
        cpu, rss = usage_so_far(importer.pid)
    if len(waits) != len(places):
        raise RuntimeError(f"read {len(waits)} of {len(places)} messages")
    centiles = statistics.quantiles(waits, n=100)
    seconds = {
        "p50": centiles[49],
        "p99": centiles[98],
        "max": max(waits),
        "slowest produce": slowest,
    }
    figures = {f"{name} ms": float(round(value * 1000)) for name, value in seconds.items()}
    return Sample(cpu, rss=rss, figures=figures)


@contextmanager
def _broker_in_memory() -> Iterator[Kafka]:
    """On a disk, making thousands of partitions takes minutes."""
    with (
        tempfile.TemporaryDirectory(prefix="kimport-bench-", dir="/dev/shm") as folder,
        Kafka(directory=Path(folder), jvm=JVM) as kafka,
    ):
        try:
            yield kafka
        finally:
            kafka.stop(kill=True)


def _files(store: Path) -> set[tuple[Path, int]]:
    return {(path, path.stat().st_mtime_ns) for path in store.rglob("*") if path.is_file()}


def idle(job: Job) -> Sample:
    # Kafka refuses to make 10,000 partitions in one request.
    topics = [f"idle-{number}" for number in range(10)]
    with _broker_in_memory() as kafka, _caught_up(job, kafka.bootstrap, topics, 1000) as importer:

        def group_records() -> int:
            return sum(clients.call(clients.end_offsets, kafka.bootstrap, "__consumer_offsets"))

        time.sleep(_SETTLE)
        files, records = _files(job.table), group_records()
        before, start = usage_so_far(importer.pid)[0], time.monotonic()
        importer.wait_until(lambda: time.monotonic() > start + _WATCH)
        (after, rss), wall = usage_so_far(importer.pid), time.monotonic() - start
        figures = {
            "% of a core": round(100 * (after - before) / wall, 2),
            "files written": len(_files(job.table) - files),
            "group records written": group_records() - records,
        }
    return Sample(after - before, wall, rss, figures=figures)
