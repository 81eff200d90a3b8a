"""How each contender does a case once."""

import json
import sys
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from tests.servers.process import Command, run

from . import build, commands, jvm, scale, steady, variants
from .cases import JSON_FIELDS, MB
from .job import Job
from .measure import Sample, measure
from .topics import arguments

_SETUPS: dict[str, Callable[[Job], Sample]] = {
    "tls-scram": variants.tls_scram,
    "s3": variants.s3,
    "listen": variants.listen,
    "upkeep": variants.upkeep,
    "idle": steady.idle,
    "latency": steady.latency,
    "topics": scale.topics,
    "imports": scale.imports,
    "read": commands.read,
    "parse": commands.parse,
    "status": commands.status,
    "check": commands.check,
    "verify": commands.verify,
    "verify-kafka": commands.verify_kafka,
    "maintain": commands.maintain,
    "capture": commands.capture,
    "replay": commands.replay,
}


def _kimport(job: Job) -> Sample:
    if job.case.setup:
        return _SETUPS[job.case.setup](job)
    return job.checked(measure(job.drain(job.table), job.folder))


def _library(job: Job) -> Sample:
    return _kimport(replace(job, embedded=True))


def _polars(job: Job) -> Sample:
    script = Path(__file__).with_name("polars_read.py")
    output = "json" if "json" in job.case.flags else "raw"
    command: Command = [sys.executable, script, commands.imported(job), output, *_fields(job)]
    return commands.printed(job, command, job.topic.messages)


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
    "library": _library,
    "librdkafka": _librdkafka,
    "librdkafka-malloc": _librdkafka_malloc,
    "floor": _floor,
    "spark": _spark,
    "connect": _connect,
    "polars": _polars,
}
