"""Runs one whole process and takes the kernel's account of it."""

import os
import signal
import subprocess
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from tests.servers.process import Command

_TIMEOUT = 900


@dataclass(frozen=True)
class Sample:
    """Seconds and bytes. The floor has no wall time or RSS."""

    cpu: float
    wall: float | None = None
    rss: int | None = None
    stored: int = 0
    # What only this case measures, by name.
    figures: dict[str, float] = field(default_factory=dict)


def measure(
    command: Command,
    folder: Path,
    *,
    stdin: IO[bytes] | None = None,
    stdout: IO[bytes] | None = None,
    done: Callable[[], bool] | None = None,
) -> Sample:
    """Runs a command in `folder`. One that never exits is killed once it is `done`."""
    log = folder / "output.log"
    exited = threading.Event()
    finished = threading.Event()

    def watch(pid: int) -> None:
        deadline = time.monotonic() + _TIMEOUT
        while not exited.wait(0.05 if done else 1):
            if done and done():
                finished.set()
            if finished.is_set() or time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
                return

    with log.open("wb") as output:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=folder,
            stdin=stdin or subprocess.DEVNULL,
            stdout=stdout or output,
            stderr=output,
        )
    threading.Thread(target=watch, args=(process.pid,), daemon=True).start()
    try:
        _, status, usage = os.wait4(process.pid, 0)
    except BaseException:
        process.kill()
        raise
    finally:
        exited.set()
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != 0 and not finished.is_set():
        tail = log.read_text(errors="replace")[-3000:]
        raise RuntimeError(f"exited with {process.returncode} after {wall:.0f} s:\n{tail}")
    return Sample(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss * 1024)


def usage_so_far(pid: int) -> tuple[float, int]:
    """The CPU seconds and peak RSS of a process that is still running."""
    proc = Path(f"/proc/{pid}")
    ticks = (proc / "stat").read_text().rsplit(")", 1)[1].split()[11:13]
    peak = (proc / "status").read_text().split("VmHWM:")[1].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak) * 1024
