"""The commands other than `run`, and `run` on what `capture` records."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path
from typing import IO

from tests.servers.process import Command, run

from . import clients
from .cases import MB
from .job import Job, size_of
from .measure import Sample, measure


def imported(job: Job) -> Path:
    """A store of the job's topic, which is made once and must not be changed."""
    store = job.shared.folder / job.topic.name
    if not store.exists():
        run(job.drain(store))
        os.sync()
    return store


def printed(job: Job, command: Command, expected: int, stdin: IO[bytes] | None = None) -> Sample:
    """Measures a command whose lines go down a pipe, to be counted."""
    with subprocess.Popen(
        ["wc", "-lc"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, pipesize=MB
    ) as counter:
        sample = measure(command, job.folder, stdin=stdin, stdout=counter.stdin)
        lines, size = map(int, counter.communicate()[0].split())
    if lines != expected:
        raise RuntimeError(f"printed {lines} lines, not {expected}")
    return replace(sample, stored=size)


def read(job: Job) -> Sample:
    store, selects = imported(job), job.case.selects
    expected = clients.call(clients.count_logs, store, selects) if selects else job.topic.messages
    flags = job.case.flags.format(topic=job.topic.name).split()
    return printed(job, [job.program, "read", store, *flags], expected)


def parse(job: Job) -> Sample:
    lines = job.shared.folder / f"{job.topic.name}.lines"
    if not lines.exists():
        with lines.open("wb") as file:
            subprocess.run([job.kimport, "read", imported(job)], stdout=file, check=True)
        os.sync()
    with lines.open("rb") as file:
        command: Command = [job.program, "parse", "--config", job.config(job.table)]
        return printed(job, command, job.topic.messages, file)


def status(job: Job) -> Sample:
    return measure([job.program, "status", imported(job)], job.folder)


def check(job: Job) -> Sample:
    return measure([job.program, "check", "--config", job.config(job.table)], job.folder)


def verify(job: Job) -> Sample:
    return measure([job.program, "verify", imported(job)], job.folder)


def verify_kafka(job: Job) -> Sample:
    store = imported(job)
    return measure([job.program, "verify", store, "--config", job.config(store)], job.folder)


def maintain(job: Job) -> Sample:
    # A store's files never change, so a copy may share them.
    shutil.copytree(imported(job), job.table, copy_function=os.link)
    (job.table / "_delta_log/_last_checkpoint").unlink(missing_ok=True)
    before = job.status(job.table)
    sample = measure([job.program, "maintain", job.table], job.folder)
    after = job.status(job.table)
    figures = {"segments before": before["segments"], "after": after["segments"]}
    return replace(job.checked(sample), stored=after["stored_bytes"], figures=figures)


def _capture(job: Job, folder: Path) -> Command:
    return [job.program, "capture", "--config", job.config(job.table), "--to", folder]


def _replay(job: Job, folder: Path) -> Command:
    return job.command(job.table, {"bench": {"replay": str(folder), "topics": [job.topic.name]}})


def capture(job: Job) -> Sample:
    folder = job.folder / "recording"
    sample = measure(_capture(job, folder), job.folder)
    run(_replay(job, folder))
    return replace(job.checked(sample), stored=size_of(folder))


def replay(job: Job) -> Sample:
    folder = job.shared.folder / f"{job.topic.name}.recording"
    if not folder.exists():
        run(_capture(job, folder))
    return job.checked(measure(_replay(job, folder), job.folder))
