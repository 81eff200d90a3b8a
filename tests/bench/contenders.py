"""How each contender does a case once."""

import json
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from tests.servers.process import Command, run

from . import build, jvm
from .cases import JSON_FIELDS, MB, Case
from .measure import Sample, measure
from .topics import Topic, arguments


@dataclass(frozen=True)
class Job:
    case: Case
    topic: Topic
    # An empty folder for this run alone.
    folder: Path
    # Where stores stay between the runs that read them.
    stores: Path
    binary: Path | None

    @property
    def table(self) -> Path:
        return self.folder / "table"

    @property
    def kimport(self) -> Path:
        return self.binary or build.kimport()


def _checked(job: Job, sample: Sample) -> Sample:
    job.topic.check(job.table)
    # Hadoop puts a checksum beside each local file, which no real store would hold.
    files = (path for path in job.table.rglob("*") if path.is_file() and path.suffix != ".crc")
    return replace(sample, stored=sum(path.stat().st_size for path in files))


def _import_command(job: Job, store: Path) -> Command:
    topic = job.topic
    source = {"brokers": topic.brokers, "topics": [topic.name], "format": topic.data.format}
    tables = {
        "logstores.bench": {"url": str(store), "shard_rate": "unlimited", **job.case.store},
        "imports.bench": {**source, **job.case.source},
    }
    lines = []
    for name, settings in tables.items():
        lines += [f"[{name}]", *(f"{key} = {json.dumps(value)}" for key, value in settings.items())]
    config = job.folder / "kimport.toml"
    config.write_text("\n".join(lines) + "\n")
    return [job.kimport, "run", "--config", config, "--until-caught-up"]


def _store_to_read(job: Job) -> Path:
    store = job.stores / job.topic.name
    if not store.exists():
        run(_import_command(job, store))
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


def _kimport(job: Job) -> Sample:
    if job.case.read:
        return _read(job, [job.kimport, "read", _store_to_read(job), "--output", job.case.read])
    return _checked(job, measure(_import_command(job, job.table), job.folder))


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
    return _checked(job, measure(command, job.folder))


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
    return _checked(job, jvm.spark(job.topic, _fields(job), job.table))


def _connect(job: Job) -> Sample:
    return _checked(job, jvm.connect(job.topic, job.table))


CONTENDERS: dict[str, Callable[[Job], Sample]] = {
    "kimport": _kimport,
    "librdkafka": _librdkafka,
    "librdkafka-malloc": _librdkafka_malloc,
    "floor": _floor,
    "spark": _spark,
    "connect": _connect,
    "polars": _polars,
}
