"""A cluster of Apache Kafka brokers."""

import base64
import fcntl
import shutil
import tempfile
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .java import QUICK_START, jars, write_properties
from .process import HOST, Server, Service, free_ports, is_listening, run

_ARTIFACTS = {
    "4.4.0": (
        "org.apache.kafka:kafka_2.13:4.4.0",
        "org.apache.kafka:kafka-tools:4.4.0",
        "org.apache.logging.log4j:log4j-slf4j-impl:2.25.5",
    ),
    "3.9.1": ("org.apache.kafka:kafka_2.13:3.9.1", "org.slf4j:slf4j-reload4j:1.7.36"),
    "2.1.1": (
        "org.apache.kafka:kafka_2.12:2.1.1",
        "org.slf4j:slf4j-reload4j:1.7.36",
        # The ZooKeeper that this Kafka names does not start on Java 17.
        "org.apache.zookeeper:zookeeper:3.5.10",
    ),
}
VERSIONS = tuple(_ARTIFACTS)
LATEST = VERSIONS[0]

_HERE = Path(__file__).parent
QUIET_LOGGING = (
    f"-Dlog4j.configuration={(_HERE / 'log4j.properties').as_uri()}",
    f"-Dlog4j2.configurationFile={_HERE / 'log4j2.properties'}",
)
_DEFAULTS = {
    "message.max.bytes": 16 << 20,
    "replica.fetch.max.bytes": 16 << 20,
    "group.initial.rebalance.delay.ms": 0,
    "offsets.topic.num.partitions": 1,
    "transaction.state.log.num.partitions": 1,
    "transaction.state.log.min.isr": 1,
    "log.cleaner.dedupe.buffer.size": 8 << 20,
    "log.index.size.max.bytes": 1 << 20,
    # Tests choose their timestamps, and old ones must not be deleted for their age.
    "log.retention.ms": -1,
}


def kafka_jars(version: str = LATEST) -> Path:
    return jars(f"kafka-{version}", _ARTIFACTS[version])


class Kafka(Service):
    """Brokers numbered from 1, running inside a `with` block.

    `properties` override each broker's own. In their values, `{port}` is that broker's port,
    `{controller}` its controller's listener (with a leading comma, or empty) and `{extra_port}`
    a free port for one more listener. Data goes in a temporary folder, or stays in `directory`
    for a later cluster to carry on from.

    Broker 1 is also the only controller, unless `controllers` says that more are: with three
    brokers and three controllers, any one of them may stop.
    """

    def __init__(
        self,
        version: str = LATEST,
        brokers: int = 1,
        properties: Mapping[str, object] | None = None,
        *,
        controllers: int = 1,
        directory: Path | None = None,
        jvm: Sequence[str] = ("-Xmx512m", *QUICK_START),
    ) -> None:
        self.version = version
        self._java = ["java", *jvm, *QUIET_LOGGING, "-cp", f"{kafka_jars(version)}/*"]
        self._temporary = directory is None
        self.directory = (directory or Path(tempfile.mkdtemp(prefix="kimport-kafka-"))).resolve()
        self.directory.mkdir(parents=True, exist_ok=True)
        self._lock = _lock(self.directory)

        ids = range(1, brokers + 1)
        ports = iter(free_ports(2 * brokers + controllers + 1))
        self.ports = {broker: next(ports) for broker in ids}
        self.extra_ports = {broker: next(ports) for broker in ids}
        self._zookeeper_port = next(ports)
        self._zookeeper = self._new_zookeeper() if version.startswith("2.") else None
        self._controllers = {} if self._zookeeper else dict(zip(ids, ports, strict=False))
        self._brokers = {broker: self._new_broker(broker, properties or {}) for broker in ids}

    @property
    def bootstrap(self) -> str:
        """Every broker's `host:port`, separated by commas."""
        return ",".join(f"{HOST}:{port}" for port in self.ports.values())

    def log_dir(self, broker: int = 1) -> Path:
        """The folder that holds this broker's `<topic>-<partition>` folders."""
        return self.directory / f"broker-{broker}"

    def start(self, broker: int | None = None) -> None:
        """Starts one broker, or all that are stopped, and waits until they serve."""
        if self._zookeeper:
            self._zookeeper.start()
            self._zookeeper.wait_until(lambda: is_listening(self._zookeeper_port))
        else:
            self._format()
        servers = self._select(broker)
        for server in servers:
            server.start()
        for server in servers:
            _wait_for_broker(server)

    def stop(self, broker: int | None = None, *, kill: bool = False) -> None:
        """Stops one broker or all of them, keeping data and ports. `kill` is a crash."""
        # Controllers go last, since a broker asks one for leave to stop.
        for server in reversed(self._select(broker)):
            server.stop(kill=kill)

    def restart(self, broker: int | None = None, *, kill: bool = False) -> None:
        self.stop(broker, kill=kill)
        self.start(broker)

    def tool(self, name: str, *args: str, stdin: str = "") -> str:
        """Runs a class of `org.apache.kafka.tools`, or a fully named one, against this cluster."""
        main = name if name.startswith(("org.", "kafka.")) else f"org.apache.kafka.tools.{name}"
        java = ["java", *QUICK_START, "-cp", f"{kafka_jars()}/*"]
        return run([*java, main, "--bootstrap-server", self.bootstrap, *args], stdin)

    def create_topic(
        self,
        topic: str,
        partitions: int = 1,
        replicas: int = 1,
        config: Mapping[str, object] | None = None,
    ) -> None:
        args = [f"--partitions={partitions}", f"--replication-factor={replicas}"]
        args += [f"--config={key}={value}" for key, value in (config or {}).items()]
        self.tool("TopicCommand", "--create", f"--topic={topic}", *args)

    def close(self) -> None:
        """Ends every process, and deletes the data if it was temporary."""
        self.stop(kill=self._temporary)
        if self._zookeeper:
            self._zookeeper.stop()
        self._lock.close()
        if self._temporary:
            shutil.rmtree(self.directory)

    def _select(self, broker: int | None) -> list[Server]:
        return list(self._brokers.values()) if broker is None else [self._brokers[broker]]

    def _config(self, broker: int) -> Path:
        return self.directory / f"broker-{broker}.properties"

    def _new_zookeeper(self) -> Server:
        settings = {
            "dataDir": self.directory / "zookeeper",
            "clientPort": self._zookeeper_port,
            "clientPortAddress": HOST,
            "admin.enableServer": "false",
        }
        config = write_properties(self.directory / "zookeeper.properties", settings)
        main = "org.apache.zookeeper.server.ZooKeeperServerMain"
        return Server([*self._java, main, config], self.directory / "zookeeper.log")

    def _new_broker(self, broker: int, overrides: Mapping[str, object]) -> Server:
        replicas = min(len(self.ports), 3)
        settings = {
            **_DEFAULTS,
            **self._membership(broker),
            "listeners": f"PLAINTEXT://{HOST}:{{port}}{{controller}}",
            "log.dirs": self.log_dir(broker),
            "offsets.topic.replication.factor": replicas,
            "transaction.state.log.replication.factor": replicas,
            **overrides,
        }
        controller = self._controllers.get(broker)
        fields = {
            "{port}": str(self.ports[broker]),
            "{extra_port}": str(self.extra_ports[broker]),
            "{controller}": f",CONTROLLER://{HOST}:{controller}" if controller else "",
        }
        for field, text in fields.items():
            settings = {key: str(value).replace(field, text) for key, value in settings.items()}
        config = write_properties(self._config(broker), settings)
        return Server([*self._java, "kafka.Kafka", config], self.directory / f"broker-{broker}.log")

    def _membership(self, broker: int) -> dict[str, object]:
        if self._zookeeper:
            return {
                "broker.id": broker,
                "zookeeper.connect": f"{HOST}:{self._zookeeper_port}",
                "zookeeper.connection.timeout.ms": 60_000,
            }
        voters = (f"{node}@{HOST}:{port}" for node, port in self._controllers.items())
        return {
            "node.id": broker,
            "process.roles": "broker,controller" if broker in self._controllers else "broker",
            "controller.quorum.voters": ",".join(voters),
            "controller.listener.names": "CONTROLLER",
            "broker.heartbeat.interval.ms": 500,
        }

    def _format(self) -> None:
        # Kafka's tools would read an id that starts with `-` as an option.
        cluster_id = base64.urlsafe_b64encode(b"k" + uuid.uuid4().bytes[1:]).decode().rstrip("=")
        for broker in self._brokers:
            if not (self.log_dir(broker) / "meta.properties").exists():
                args = ["format", "-t", cluster_id, "-c", str(self._config(broker))]
                run([*self._java, "kafka.tools.StorageTool", *args])


def _lock(directory: Path) -> IO[str]:
    """Kafka's own lock comes too late: by then a second cluster has rewritten our files."""
    file = (directory / "lock").open("w")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise RuntimeError(f"a cluster is running in {directory}; use it, or stop it") from None
    return file


def _wait_for_broker(server: Server) -> None:
    # The port opens before the broker is in the cluster's metadata; this line comes after.
    lines = ("Kafka Server started", "] started (kafka.server.KafkaServer)")
    server.wait_until(lambda: any(line in server.output() for line in lines))
