"""How each contender does a case once."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tests.servers.process import Command, run

from . import build, jvm, scale, steady, variants
from .cases import JSON_FIELDS, MB
from .job import Job
from .measure import Sample, measure
from .topics import arguments


def _store_to_read(job: Job) -> Path:
    store = job.shared.folder / job.topic.name
    if not store.exists():
        run(job.drain(store))
    return store


def _read(job: Job, command: Command) -> Sample:
    """Measures a reader whose lines go down a pipe, to be counted."""
    with subprocess.Popen(
        ["wc", "-lc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=MB
    ) as counter:
        sample = measure(command, job.folder, stdout=counter.stdin)
        lines, size = map(int, counter.communicate()[0].split())
    if lines != job.topic.messages:
        raise RuntimeError(f"printed {lines} lines for {job.topic.messages} messages")
    return replace(sample, stored=size)


_SETUPS: dict[str, Callable[[Job], Sample]] = {
    "tls-scram": variants.tls_scram,
    "s3": variants.s3,
    "listen": variants.listen,
    "upkeep": variants.upkeep,
    "idle": steady.idle,
    "latency": steady.latency,
    "topics": scale.topics,
    "imports": scale.imports,
}


def _kimport(job: Job) -> Sample:
    if job.case.setup:
        return _SETUPS[job.case.setup](job)
    if job.case.read:
        return _read(job, [job.kimport, "read", _store_to_read(job), "--output", job.case.read])
    return job.checked(measure(job.drain(job.table), job.folder))


def _polars(job: Job) -> Sample:
    script = Path(__file__).with_name("polars_read.py")
    command: Command = [sys.executable, script, _store_to_read(job), str(job.case.read)]
    return _read(job, [*command, *_fields(job)])


def _fields(job: Job) -> list[str]:
    fields = JSON_FIELDS if job.topic.data.format == "json" else {}
    return [f"{name}:{kind}" for name, kind in fields.items()]


def _librdkafka(job: Job, *launcher: str) -> Sample:
    options = {
        "brokers": job.topic.brokers,
        "topic": job.topic.name,
        "partitions": job.topic.data.partitions,
        "out": job.table,
    }
    fields = [word for field in _fields(job) for word in ("--field", field)]
    command: Command = [*launcher, build.native(), "pipeline", *arguments(options), *fields]
    return job.checked(measure(command, job.folder))


def _librdkafka_malloc(job: Job) -> Sample:
    """The same pipeline, with glibc told to keep freed memory and so spare the page faults."""
    settings = {"trim_threshold": 1024 * MB, "mmap_threshold": 31 * MB, "top_pad": 64 * MB}
    tunables = ":".join(f"glibc.malloc.{name}={value}" for name, value in settings.items())
    return _librdkafka(job, "env", f"GLIBC_TUNABLES={tunables}")


def _floor(job: Job) -> Sample:
    result = json.loads(run([build.native(), "floor", *job.topic.segments()]))
    if result["rows"] != job.topic.messages:
        raise RuntimeError(f"read {result['rows']} of {job.topic.messages} messages")
    return Sample(result["cpu"], stored=result["stored"])


def _spark(job: Job) -> Sample:
    return job.checked(jvm.spark(job.topic, _fields(job), job.table))


def _connect(job: Job) -> Sample:
    return job.checked(jvm.connect(job.topic, job.table))


CONTENDERS: dict[str, Callable[[Job], Sample]] = {
    "kimport": _kimport,
    "librdkafka": _librdkafka,
    "librdkafka-malloc": _librdkafka_malloc,
    "floor": _floor,
    "spark": _spark,
    "connect": _connect,
    "polars": _polars,
}
