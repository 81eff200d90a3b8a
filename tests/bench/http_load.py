"""Posts logs at a fixed rate, kills the server under that load, and checks what it acknowledged.

python -m tests.bench.http_load target/release/kimport
"""

import argparse
import asyncio
import json
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from .measure import usage_so_far

LOGS_PER_REQUEST = 10
CONNECTIONS = 600
CONFIG = """
listen = "127.0.0.1:0"
[logstores.app]
url = "store"
[logstores.app.http]
format = "json"
"""


def request(number: int) -> bytes:
    body = "".join(
        f'{{"id":{number * LOGS_PER_REQUEST + n},"level":"info","service":"checkout-{number % 7}",'
        f'"message":"GET /orders/{number * 7919 % 100_003} answered 200 in {number % 97 + n} ms"}}\n'
        for n in range(LOGS_PER_REQUEST)
    )
    return (
        "POST /v1/logstores/app/logs HTTP/1.1\r\nHost: localhost\r\n"
        f"Idempotency-Key: {number}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
    ).encode()


@dataclass
class Load:
    """Request `n` is due at `n / rate`, and its latency counts from then however late it is sent."""

    port: int
    rate: int
    latencies: dict[int, float] = field(default_factory=dict)
    refusals: Counter[int] = field(default_factory=Counter)
    sent: list[int] = field(default_factory=list)

    async def run(self, numbers: list[int]) -> None:
        due: asyncio.Queue[tuple[int, float] | None] = asyncio.Queue()
        senders = [asyncio.create_task(self.send(due)) for _ in range(CONNECTIONS)]
        started = time.monotonic() + 0.5
        for turn, number in enumerate(numbers):
            at = started + turn / self.rate
            if at > time.monotonic():
                await asyncio.sleep(at - time.monotonic())
            due.put_nowait((number, at))
        for _ in senders:
            due.put_nowait(None)
        await asyncio.gather(*senders)

    async def send(self, due: asyncio.Queue[tuple[int, float] | None]) -> None:
        """Sends on one connection until the server has gone, opening another if it closes that one."""
        while True:
            try:
                reader, writer = await asyncio.open_connection("127.0.0.1", self.port)
            except OSError:
                return
            try:
                while item := await due.get():
                    await self.exchange(reader, writer, *item)
                return
            except (OSError, asyncio.IncompleteReadError):
                continue
            finally:
                writer.close()

    async def exchange(
        self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter, number: int, at: float
    ) -> None:
        self.sent.append(number)
        writer.write(request(number))
        status = int((await reader.readuntil(b"}"))[9:12])
        if status == 200:
            self.latencies[number] = time.monotonic() - at
        else:
            self.refusals[status] += 1


class Server:
    def __init__(self, binary: Path, folder: Path) -> None:
        (folder / "kimport.toml").write_text(CONFIG)
        messages = folder / "messages.txt"
        with messages.open("wb") as file:
            self.process = subprocess.Popen(
                [binary, "run", "--config", folder / "kimport.toml"], stderr=file
            )
        while not (found := re.search(r"listening on \S+:(\d+)\n", messages.read_text())):
            if self.process.poll() is not None:
                raise RuntimeError(messages.read_text())
            time.sleep(0.02)
        self.port = int(found[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()

    def usage(self) -> dict[str, float]:
        cpu, peak = usage_so_far(self.process.pid)
        return {"cpu_seconds": cpu, "peak_mib": round(peak / (1 << 20))}


def stored(binary: Path, folder: Path) -> Counter[int]:
    """How many logs the store has of each request, none of them twice."""
    lines = subprocess.run(
        [binary, "read", folder / "store"], capture_output=True, check=True
    ).stdout
    ids = [int(found) for found in re.findall(rb'"id":(\d+)', lines)]
    assert len(ids) == len(set(ids)), "a log is stored twice"
    requests = Counter(log // LOGS_PER_REQUEST for log in ids)
    assert set(requests.values()) == {LOGS_PER_REQUEST}, "a batch is stored in part"
    return requests


async def load_and_kill(server: Server, load: Load, count: int) -> dict[str, float]:
    running = asyncio.create_task(load.run(list(range(count + load.rate))))
    while len(load.sent) < count and not running.done():
        await asyncio.sleep(0.01)
    usage = server.usage()
    server.process.kill()
    await running
    return usage


def measure(binary: Path, folder: Path, rate: int, seconds: int) -> dict[str, object]:
    with Server(binary, folder) as server:
        load = Load(server.port, rate)
        usage = asyncio.run(load_and_kill(server, load, rate * seconds))
    assert load.latencies.keys() <= stored(binary, folder).keys(), "an acknowledged log is missing"

    # Senders that heard nothing try again, and so do some that did.
    again = sorted(set(load.sent) - load.latencies.keys() | set(load.sent[-rate:]))
    with Server(binary, folder) as server:
        retry = Load(server.port, rate)
        asyncio.run(retry.run(again))
    assert sorted(retry.latencies) == again, retry.refusals
    assert stored(binary, folder).keys() == set(load.sent)

    centiles = statistics.quantiles(load.latencies.values(), n=100)
    return {
        "acknowledged": len(load.latencies),
        "refused": dict(load.refusals),
        "retried": len(again),
        "p50_ms": round(centiles[49] * 1000),
        "p99_ms": round(centiles[98] * 1000),
        "max_ms": round(max(load.latencies.values()) * 1000),
        **usage,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("binary", type=Path)
    parser.add_argument("--rate", type=int, default=2000, help="requests a second")
    parser.add_argument("--seconds", type=int, default=60)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        print(json.dumps(measure(args.binary.resolve(), Path(folder), args.rate, args.seconds)))


if __name__ == "__main__":
    main()
