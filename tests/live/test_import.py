"""Importing from one real broker."""

import json
import random
import signal
import time

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import AdminClient, NewPartitions

from tests.servers import consume

from .support import assert_each_once_in_order, new_topic, produce, producer, wait_until

MIB = 1 << 20


def lines(count, start=0):
    return (f"line {n} {n * 2654435761 % 2**32:08x}" for n in range(start, start + count))


def test_every_codec_and_only_committed_transactions(kimport, any_kafka):
    topic = new_topic(any_kafka, 3)
    for codec in ["none", "gzip", "snappy", "lz4", "zstd"]:
        produce(any_kafka, topic, lines(500), 3, compression_type=codec)
    sender = producer(any_kafka, transactional_id=topic)
    sender.init_transactions(60)
    for end in [sender.commit_transaction, sender.abort_transaction, sender.commit_transaction]:
        sender.begin_transaction()
        for number, line in enumerate(lines(30)):
            sender.produce(topic, line, key=end.__name__, partition=number % 3)
        sender.flush(60)
        end(60)
    records = consume(any_kafka.bootstrap, topic)
    assert len(records) == 2560

    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic])
    kimport.catch_up()
    assert_each_once_in_order(kimport.logs(), records)

    version = kimport.status()["version"]
    kimport.catch_up()
    assert kimport.status()["version"] == version


def test_a_log_of_exactly_3_mib_is_stored_and_a_larger_one_rejected(kimport, kafka):
    topic = new_topic(kafka)
    produce(kafka, topic, ["a" * 3 * MIB, "b" * (3 * MIB + 1), "c"], message_max_bytes=8 * MIB)
    kimport.configure(brokers=kafka.bootstrap, topics=[topic])
    assert "1 rejected as too_large" in kimport.catch_up().stderr
    assert [(log["offset"], len(log["log"])) for log in kimport.logs()] == [(0, 3 * MIB), (2, 1)]
    assert kimport.status()["imports"][0]["counters"]["rejected"] == {"too_large": 1}


def test_latest_is_resolved_once_and_new_partitions_lose_nothing(kimport, any_kafka):
    topic = new_topic(any_kafka)
    produce(any_kafka, topic, lines(7))
    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic], start="latest")
    process = kimport.start()
    wait_until(
        lambda: '"offset": 7' in kimport("status", kimport.store, "--json", code=None).stdout
    )
    kimport.stop(process, -signal.SIGKILL, signal.SIGKILL)

    admin = AdminClient({"bootstrap.servers": any_kafka.bootstrap})
    admin.create_partitions([NewPartitions(topic, 2)])[topic].result()
    wait_until(lambda: len(admin.list_topics(topic).topics[topic].partitions) == 2)
    produce(any_kafka, topic, lines(5))
    produce(any_kafka, topic, lines(10), 2)
    kimport.catch_up()
    assert kimport.count() == 15


def test_an_open_transaction_ends_a_bounded_run_and_is_named(kimport, kafka):
    topic = new_topic(kafka)
    produce(kafka, topic, lines(3))
    sender = producer(kafka, transactional_id=topic)
    sender.init_transactions(60)
    sender.begin_transaction()
    sender.produce(topic, "open")
    sender.flush(60)
    kimport.configure(brokers=kafka.bootstrap, topics=[topic])
    assert "open transaction" in kimport.catch_up().stderr
    assert kimport.count() == 3
    sender.commit_transaction(60)
    wait_until(lambda: kimport.catch_up() and kimport.count() == 4)


def test_a_misspelt_topic_is_named_and_not_created(kimport, any_kafka):
    topic = new_topic(any_kafka)
    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic + "s"])
    assert f'did you mean "{topic}"' in kimport.catch_up(code=1).stderr
    admin = AdminClient({"bootstrap.servers": any_kafka.bootstrap})
    assert topic + "s" not in admin.list_topics(timeout=10).topics


def test_records_that_retention_took_are_a_gap_or_a_stop(kimport, any_kafka):
    topic = new_topic(any_kafka)
    produce(any_kafka, topic, lines(100))
    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic])
    kimport.catch_up()
    produce(any_kafka, topic, lines(450, 100))
    admin = AdminClient({"bootstrap.servers": any_kafka.bootstrap})
    for future in admin.delete_records([TopicPartition(topic, 0, 500)]).values():
        future.result()

    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic], on_gap="stop")
    assert "deleted 400 records" in kimport.catch_up(code=1).stderr
    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic], start="latest")
    kimport.catch_up(code=3)
    status = kimport.status()
    assert (status["logs"], status["lost"]) == (150, 400)
    assert [(gap["from"], gap["to"]) for gap in status["gaps"]] == [(100, 500)]
    kimport.catch_up()


@pytest.mark.parametrize("again", [40, 100, 150])
def test_a_topic_made_again_is_imported_whole(kimport, any_kafka, again):
    topic = new_topic(any_kafka)
    produce(any_kafka, topic, lines(100))
    kimport.configure(brokers=any_kafka.bootstrap, topics=[topic])
    kimport.catch_up()
    admin = AdminClient({"bootstrap.servers": any_kafka.bootstrap})
    admin.delete_topics([topic])[topic].result()
    wait_until(lambda: topic not in admin.list_topics(timeout=10).topics)
    new_topic(any_kafka, name=topic)
    produce(any_kafka, topic, lines(again, 100))
    kimport.catch_up()
    assert [log["log"] for log in kimport.logs()] == list(lines(100 + again))
    assert [event["kind"] for event in kimport.events()] == ["recreated"]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_commits_what_is_in_hand(kimport, kafka, how):
    topic = new_topic(kafka)
    produce(kafka, topic, lines(1000))
    kimport.configure({"flush_interval": "1h"}, brokers=kafka.bootstrap, topics=[topic])
    process = kimport.start("--verbose")
    wait_until(lambda: "fetched up to offset 1000" in process.messages.read_text())
    assert kimport.count() == 0
    kimport.stop(process, how=how)
    assert kimport.count() == 1000


def test_new_topics_are_found_while_running(kimport, kafka):
    first = new_topic(kafka)
    kimport.configure(
        brokers=kafka.bootstrap,
        topic_pattern=f"{first}.*",
        exclude_topics=[".*-private"],
        start="latest",
    )
    process = kimport.start()
    wait_until(lambda: first in kimport("status", kimport.store, code=None).stdout)
    for suffix in ["-private", "-new"]:
        produce(kafka, new_topic(kafka, 2, name=first + suffix), lines(10), 2)
    wait_until(lambda: kimport.count() >= 10)
    kimport.stop(process)
    assert_each_once_in_order(kimport.logs(), consume(kafka.bootstrap, first + "-new"))


@pytest.fixture(scope="module")
def backlog(brokers):
    kafka = brokers("4.4.0")
    topic = new_topic(kafka, 8)
    produce(kafka, topic, lines(200_000), 8, compression_type="lz4", batch_size=8192)
    return kafka, topic, consume(kafka.bootstrap, topic)


def slowly(rate):
    """Many small commits, so that kills and races land in every part of one."""
    return {"shard_rate": rate, "flush_interval": "10ms", "max_shards": 2}


def wait_for_commit(folder):
    log = folder / "store/_delta_log"
    newest = max(log.glob("*.json"), default=None)
    wait_until(lambda: max(log.glob("*.json"), default=None) != newest)


def test_100_kills_lose_and_repeat_nothing(kimport, backlog, tmp_path):
    kafka, topic, records = backlog
    kimport.configure(slowly("200KiB"), brokers=kafka.bootstrap, topics=[topic])
    chance, counts = random.Random(1), set()
    for _ in range(100):
        process = kimport.start("--until-caught-up")
        if chance.random() < 0.7:
            wait_for_commit(tmp_path)
        time.sleep(chance.uniform(0, 0.05))
        kimport.stop(process, -signal.SIGKILL, signal.SIGKILL)
        counts.add(kimport.count())
    assert len(counts) > 20, "the kills must fall inside the import"
    kimport.configure(brokers=kafka.bootstrap, topics=[topic])
    kimport.catch_up()
    assert_each_once_in_order(kimport.logs(), records)
    assert json.loads(kimport("verify", kimport.store, "--json").stdout)["problems"] == []


def test_racing_processes_that_are_paused_at_random_store_each_offset_once(kimport, backlog):
    kafka, topic, records = backlog
    kimport.configure(
        slowly("1MiB") | {"flush_interval": "50ms"}, brokers=kafka.bootstrap, topics=[topic]
    )
    processes = [kimport.start("--until-caught-up") for _ in range(2)]
    chance = random.Random(2)
    while running := [process for process in processes if process.poll() is None]:
        process = chance.choice(running)
        process.send_signal(signal.SIGSTOP)
        time.sleep(chance.uniform(0, 0.3))
        process.send_signal(signal.SIGCONT)
        time.sleep(chance.uniform(0, 0.1))
    assert [process.returncode for process in processes] == [0, 0]
    assert all("imported 0 logs" not in process.messages.read_text() for process in processes)
    assert_each_once_in_order(kimport.logs(), records)


def test_a_quota_far_below_the_fetch_size_only_slows_it(kimport, kafka):
    topic = new_topic(kafka)
    produce(kafka, topic, lines(60_000), batch_size=16_384)
    entity = [
        "ConfigCommand",
        "--alter",
        "--entity-type=clients",
        "--entity-name=kimport",
    ]
    kafka.tool(*entity, "--add-config=consumer_byte_rate=100000")
    try:
        kimport.configure(brokers=kafka.bootstrap, topics=[topic])
        kimport.catch_up()
    finally:
        kafka.tool(*entity, "--delete-config=consumer_byte_rate")
    assert kimport.count() == 60_000
