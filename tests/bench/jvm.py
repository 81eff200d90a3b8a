"""The contenders that run on the JVM: Spark to Delta, and Kafka Connect to Iceberg."""

import json
import os
import uuid
from pathlib import Path

from tests.servers.java import jars, write_properties
from tests.servers.kafka import QUIET_LOGGING
from tests.servers.process import HOST, free_ports
from tests.servers.spark import spark_command

from . import clients
from .measure import Sample, measure
from .topics import Topic

_CONNECT = (
    # The sink does not work with Connect 4.4.
    "org.apache.kafka:connect-runtime:4.1.0",
    "org.apache.iceberg:iceberg-kafka-connect:1.12.0",
    "org.apache.iceberg:iceberg-parquet:1.12.0",
    "org.apache.iceberg:iceberg-orc:1.12.0",
    "org.apache.hadoop:hadoop-client-api:3.5.0",
    "org.apache.hadoop:hadoop-client-runtime:3.5.0",
    "com.fasterxml.jackson.core:jackson-annotations:2.22",
)


def _java(folder: Path) -> list[str]:
    # A killed JVM leaves its unpacked native libraries behind, so they go with the run's folder.
    return ["java", "-Xmx2g", "-XX:+UseParallelGC", f"-Djava.io.tmpdir={folder}", *QUIET_LOGGING]


def spark(topic: Topic, fields: list[str], table: Path) -> Sample:
    job = spark_command(_java(table.parent), Path(__file__).with_name("SparkImport.java"))
    return measure([*job, topic.brokers, topic.name, str(table), *fields], table.parent)


def connect(topic: Topic, table: Path) -> Sample:
    """Connect never exits, so it is measured up to the commit that holds the last message."""
    folder = table.parent
    name = f"bench-connect-{uuid.uuid4().hex[:8]}"
    clients.call(clients.create_topic, topic.brokers, name, 1)
    worker = write_properties(folder / "worker.properties", _worker(topic, folder))
    sink = write_properties(folder / "sink.properties", _sink(name, topic, table))
    java = [*_java(folder), "-cp", f"{jars('connect', _CONNECT)}/*"]
    main = "org.apache.kafka.connect.cli.ConnectStandalone"
    return measure(
        [*java, main, worker, sink], folder, done=lambda: _committed_rows(table) >= topic.messages
    )


def _worker(topic: Topic, folder: Path) -> dict[str, object]:
    is_json = topic.data.format == "json"
    converter = "json.JsonConverter" if is_json else "storage.StringConverter"
    return {
        "bootstrap.servers": topic.brokers,
        "listeners": f"http://{HOST}:{free_ports(1)[0]}",
        "plugin.discovery": "service_load",
        "key.converter": "org.apache.kafka.connect.converters.ByteArrayConverter",
        "value.converter": f"org.apache.kafka.connect.{converter}",
        "value.converter.schemas.enable": "false",
        "offset.storage.file.filename": folder / "offsets",
        # An idle task answers the sink's commit requests only this often.
        "offset.flush.interval.ms": 500,
        "consumer.max.poll.records": 10_000,
        "consumer.receive.buffer.bytes": -1,
    }


def _sink(name: str, topic: Topic, table: Path) -> dict[str, object]:
    return {
        "name": name,
        "connector.class": "org.apache.iceberg.connect.IcebergSinkConnector",
        "tasks.max": len(os.sched_getaffinity(0)),
        "topics": topic.name,
        "transforms": "origin" if topic.data.format == "json" else "wrap,origin",
        "transforms.wrap.type": "org.apache.kafka.connect.transforms.HoistField$Value",
        "transforms.wrap.field": "content",
        "transforms.origin.type": "org.apache.kafka.connect.transforms.InsertField$Value",
        "transforms.origin.partition.field": "_kafka_partition",
        "transforms.origin.offset.field": "_offset",
        "transforms.origin.timestamp.field": "_kafka_time",
        "iceberg.catalog.type": "hadoop",
        "iceberg.catalog.warehouse": table,
        "iceberg.tables": "bench.logs",
        "iceberg.tables.auto-create-enabled": "true",
        "iceberg.tables.auto-create-props.write.parquet.compression-codec": "zstd",
        "iceberg.tables.auto-create-props.write.parquet.compression-level": 1,
        "iceberg.control.topic": name,
        "iceberg.control.commit.interval-ms": 2000,
    }


def _committed_rows(warehouse: Path) -> int:
    metadata = warehouse / "bench/logs/metadata"
    versions = list(metadata.glob("v*.metadata.json"))
    if not versions:
        return 0
    latest = max(versions, key=lambda path: int(path.name[1:].partition(".")[0]))
    snapshots = json.loads(latest.read_text())["snapshots"]
    return max((int(snapshot["summary"]["total-records"]) for snapshot in snapshots), default=0)
