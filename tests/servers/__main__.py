"""Runs a server in the foreground until it is interrupted, or a tool to its end."""

import argparse
import json
import signal
import sys
from pathlib import Path

from . import VERSIONS, Kafka, Minio, consume


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python3 -m tests.servers", description=__doc__)
    commands = parser.add_subparsers(dest="command", required=True)

    kafka = commands.add_parser("kafka", help="run a cluster and print its bootstrap address")
    kafka.add_argument("--version", choices=VERSIONS, default=VERSIONS[0])
    kafka.add_argument("--brokers", type=int, default=1)
    kafka.add_argument("--controllers", type=int, default=1)
    kafka.add_argument("--property", action="append", default=[], metavar="NAME=VALUE")
    kafka.add_argument("--topic", action="append", default=[], metavar="NAME[:PARTITIONS]")
    kafka.add_argument("--directory", type=Path, help="keep the data here")

    minio = commands.add_parser("minio", help="run MinIO and print its clients' variables")
    minio.add_argument("--bucket", default="logs")

    dump = commands.add_parser("consume", help="print what Kafka's own consumer reads, as JSON")
    dump.add_argument("bootstrap")
    dump.add_argument("topics", nargs="+")
    return parser


def _serve_kafka(args: argparse.Namespace) -> None:
    properties = dict(each.split("=", 1) for each in args.property)
    options = {"controllers": args.controllers, "directory": args.directory}
    with Kafka(args.version, args.brokers, properties, **options) as kafka:
        for topic in args.topic:
            name, _, partitions = topic.partition(":")
            kafka.create_topic(name, int(partitions or 1))
        print(kafka.bootstrap, flush=True)
        signal.pause()


def _serve_minio(args: argparse.Namespace) -> None:
    with Minio(args.bucket) as minio:
        print("export", *(f"{name}={value}" for name, value in minio.env.items()), flush=True)
        signal.pause()


def main() -> None:
    args = _parser().parse_args()
    # Exiting by an exception unwinds the `with` blocks, which end the servers.
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit())
    if args.command == "kafka":
        _serve_kafka(args)
    elif args.command == "minio":
        _serve_minio(args)
    else:
        for record in consume(args.bootstrap, *args.topics):
            print(json.dumps(record))


main()
