"""Real servers for tests and benchmarks, on free loopback ports.

    with Kafka(brokers=3) as kafka, Minio() as minio:
        kafka.create_topic("app", partitions=4)
        print(kafka.bootstrap, minio.endpoint)

`python3 -m tests.servers --help` runs the same servers in the foreground. They need Java 17 and
Maven, and `minio` or `micromamba`. What is downloaded stays in `cache_dir()`.
"""

from .cache import cache_dir
from .kafka import VERSIONS, Kafka
from .minio import Minio
from .records import Record, consume

__all__ = ["VERSIONS", "Kafka", "Minio", "Record", "cache_dir", "consume"]
