"""Three brokers, an S3 server and three importers, while all of them fail."""

import itertools
import json
import os
import random
import re
import signal
import threading
import time
from collections import Counter

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient, NewPartitions

from tests.servers import VERSIONS, Kafka, consume

from .support import assert_each_once_in_order, new_topic, produce, producer, wait_until

GROUP = "importers"
PROCESSES = 3
# Faults are noticed and mended within seconds, so that a run can hold many.
BROKER = {
    "min.insync.replicas": 2,
    "leader.imbalance.check.interval.seconds": 2,
    "leader.imbalance.per.broker.percentage": 0,
    "replica.lag.time.max.ms": 5000,
}


def eventually(condition):
    """Looks seldom, as most looks start a process and the servers need the cores."""
    return wait_until(lambda: condition() or time.sleep(0.4), 180)


class Traffic:
    """Sends 200 keyed messages a second until `finish`."""

    def __init__(self, kafka, topic, codec):
        self.sender = producer(
            kafka, compression_type=codec, topic_metadata_refresh_interval_ms=1000
        )
        self.topic, self.codec = topic, codec
        self.done = threading.Event()
        self.thread = threading.Thread(target=self.send, daemon=True)
        self.thread.start()

    def send(self):
        numbers = itertools.count()
        while not self.done.wait(0.1):
            for number in itertools.islice(numbers, 20):
                self.sender.produce(self.topic, f"{self.codec} {number}", key=f"user-{number % 97}")
            self.sender.poll(0)

    def finish(self):
        self.done.set()
        self.thread.join()
        assert self.sender.flush(120) == 0


def share(process):
    """How many partitions the group last gave it."""
    counts = re.findall(r"gave this process (\d+) partitions", process.messages.read_text())
    return int(counts[-1]) if counts else None


class Site:
    """The servers and importers, and the faults that can befall them."""

    def __init__(self, kafka, minio, kimport, seed):
        self.kafka, self.minio, self.kimport = kafka, minio, kimport
        self.chance = random.Random(seed)
        self.admin = AdminClient({"bootstrap.servers": kafka.bootstrap, "log_level": 0})
        self.partitions = 6
        self.topic = new_topic(kafka, self.partitions, replicas=3)
        eventually(self.is_in_sync)
        store = {"flush_interval": "200ms", "grace": "5s"}
        kimport.configure(
            store, brokers=kafka.bootstrap, topics=[self.topic], group=GROUP, routing="key"
        )
        self.importers = [kimport.start() for _ in range(PROCESSES)]

    def take_importer(self):
        return self.importers.pop(self.chance.randrange(len(self.importers)))

    def kill_importer(self):
        self.kimport.stop(self.take_importer(), -signal.SIGKILL, signal.SIGKILL)
        self.start_importer()

    def start_importer(self):
        process = self.kimport.start()
        self.importers.append(process)
        # An outage is waited out only once it runs.
        eventually(lambda: share(process) is not None)

    def pause_importer(self):
        """For long enough to lose its partitions, and to wake up with stale work."""
        process = self.chance.choice(self.importers)
        process.send_signal(signal.SIGSTOP)
        try:
            self.wait_for_even_shares(without=process)
            self.wait_for_progress()
        finally:
            process.send_signal(signal.SIGCONT)

    def restart_broker(self, kill=False):
        """Its partitions get other leaders, and move back once it has caught up."""
        broker = self.chance.choice(list(self.kafka.ports))
        self.kafka.stop(broker, kill=kill)
        eventually(lambda: broker not in self.leaders())
        self.kafka.start(broker)
        eventually(lambda: broker in self.leaders() and self.is_in_sync())

    def kill_broker(self):
        self.restart_broker(kill=True)

    def add_partitions(self):
        self.partitions += 3
        self.admin.create_partitions([NewPartitions(self.topic, self.partitions)])[
            self.topic
        ].result()

    def store_outage(self):
        self.minio.stop(kill=True)
        time.sleep(self.chance.uniform(2, 5))
        self.minio.start()

    def wait_for_progress(self):
        before = self.kimport.count()
        eventually(lambda: self.kimport.count() > before)

    def metadata(self):
        try:
            return list(
                self.admin.list_topics(self.topic, timeout=5).topics[self.topic].partitions.values()
            )
        except KafkaException:
            return []

    def leaders(self):
        return {it.leader for it in self.metadata()} or set(self.kafka.ports)

    def is_in_sync(self):
        return {len(it.isrs) for it in self.metadata()} == {3}

    def wait_for_even_shares(self, without=None):
        running = [process for process in self.importers if process is not without]
        even = {self.partitions // len(running), -(-self.partitions // len(running))}
        eventually(lambda: {share(process) for process in running} == even)

    def positions(self):
        (entry,) = self.kimport.status()["imports"]
        return {it["partition"]: it["offset"] for it in entry["positions"]}

    def kafkas_view(self):
        """Each partition's row in the output of `kafka-consumer-groups.sh --describe`."""
        text = self.kafka.tool(
            "consumer.group.ConsumerGroupCommand", "--describe", f"--group={GROUP}"
        )
        header, *rows = (
            line.split() for line in text.splitlines() if line.startswith(("GROUP", GROUP))
        )
        rows = (dict(zip(header, row, strict=True)) for row in rows)
        return {int(row["PARTITION"]): row for row in rows}


def measure_takeover(site):
    """The seconds from a kill until every partition has had a commit by the others."""
    site.wait_for_even_shares()
    site.kimport.stop(site.take_importer(), -signal.SIGKILL, signal.SIGKILL)
    killed = time.monotonic()
    # A commit that it had already sent may still land.
    time.sleep(1)
    before = site.positions()
    eventually(lambda: all(offset > before[index] for index, offset in site.positions().items()))
    return time.monotonic() - killed


def assert_kafka_shows_members_and_true_lag(site):
    site.wait_for_even_shares()
    eventually(lambda: {row["LAG"] for row in site.kafkas_view().values()} == {"0"})
    positions = site.positions()
    # What cannot be stored is lag, even though it has been fetched.
    site.minio.stop(kill=True)
    produce(site.kafka, site.topic, ["late"] * 5 * site.partitions, site.partitions)
    rows = site.kafkas_view()
    site.minio.start()
    assert {index: int(row["CURRENT-OFFSET"]) for index, row in rows.items()} == positions
    assert {row["LAG"] for row in rows.values()} == {"5"}
    members = Counter(row["CONSUMER-ID"] for row in rows.values())
    assert list(members.values()) == [site.partitions // PROCESSES] * PROCESSES


@pytest.mark.parametrize("version", VERSIONS)
def test_three_importers_store_each_record_once_while_everything_fails(kimport, minio, version):
    seed = int(os.environ.get("KIMPORT_SEED", VERSIONS.index(version)))
    print(f"KIMPORT_SEED={seed}")
    with Kafka(version, brokers=3, controllers=3, properties=BROKER) as kafka:
        site = Site(kafka, minio, kimport, seed)
        traffic = [Traffic(kafka, site.topic, codec) for codec in ["lz4", "gzip"]]
        try:
            seconds = measure_takeover(site)
            print(f"Kafka {version}: the others took over in {seconds:.1f} s")
            assert seconds < 60
            site.start_importer()

            faults = [site.kill_importer, site.pause_importer, site.restart_broker]
            faults += [site.kill_broker, site.add_partitions, site.store_outage]
            site.chance.shuffle(faults)
            for fault in faults:
                started = time.monotonic()
                fault()
                print(f"{fault.__name__}: {time.monotonic() - started:.1f} s")
            site.wait_for_progress()
        finally:
            for each in traffic:
                each.finish()

        assert_kafka_shows_members_and_true_lag(site)
        records = consume(kafka.bootstrap, site.topic)
        eventually(lambda: kimport.count() >= len(records))
        for process in site.importers:
            kimport.stop(process)
    assert_each_once_in_order(kimport.logs(), records)
    assert json.loads(kimport("verify", kimport.store, "--json").stdout)["problems"] == []
    assert kimport.events() == []
