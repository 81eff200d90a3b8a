"""Many topics, or many imports, with little in each."""

from dataclasses import replace

from .job import Job, Table
from .measure import Sample, measure


def _copies(job: Job, imports: Table, count: int) -> Sample:
    sample = measure([*job.command(job.table, imports), "--until-caught-up"], job.folder)
    status, expected = job.status(job.table), count * job.topic.messages
    if status["logs"] != expected:
        raise RuntimeError(f"stored {status['logs']} logs for {expected} messages")
    return replace(sample, stored=status["stored_bytes"])


def _replay(job: Job, name: str, topics: list[str]) -> Table:
    """An import of a folder in which each of these topics is a copy of the job's."""
    folder = job.shared.folder / name
    if not folder.exists():
        [segment] = job.topic.segments()
        for topic in topics:
            partition = folder / f"{topic}-0"
            partition.mkdir(parents=True)
            (partition / segment.name).hardlink_to(segment)
    return {"replay": str(folder), "topic_pattern": ".*"}


def topics(job: Job) -> Sample:
    names = [f"topic{number}" for number in range(10_000)]
    return _copies(job, {"bench": _replay(job, "topics", names)}, len(names))


def imports(job: Job) -> Sample:
    names = [f"import{number}" for number in range(200)]
    return _copies(job, {name: _replay(job, name, [name]) for name in names}, len(names))
