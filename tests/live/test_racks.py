"""Fetching from the replica in the importer's own rack."""

import asyncio
import threading

from confluent_kafka.admin import AdminClient

from tests.servers import Kafka, consume

from .support import assert_each_once_in_order, new_topic, produce, wait_until

BROKER = {
    "broker.rack": "rack-{port}",
    "replica.selector.class": "org.apache.kafka.common.replica.RackAwareReplicaSelector",
}


class Meter:
    """A proxy to a loopback port, which counts what passes until it is closed."""

    def __init__(self, port):
        self.target, self.bytes = port, 0
        self.loop = asyncio.new_event_loop()
        server = self.loop.run_until_complete(asyncio.start_server(self.serve, "127.0.0.1", 0))
        self.server, self.port = server, server.sockets[0].getsockname()[1]
        self.writers = []
        threading.Thread(target=self.loop.run_forever, daemon=True).start()

    async def serve(self, from_client, to_client):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", self.target)
        self.writers += [to_client, to_broker]
        copies = self.copy(from_client, to_broker), self.copy(from_broker, to_client)
        await asyncio.gather(*copies, return_exceptions=True)

    async def copy(self, reader, writer):
        while chunk := await reader.read(1 << 16):
            self.bytes += len(chunk)
            writer.write(chunk)
        writer.close()

    def close(self):
        for end in [self.server, *self.writers]:
            self.loop.call_soon_threadsafe(end.close)


def test_the_near_replica_is_read_and_the_leader_when_it_is_gone(kimport):
    with Kafka(brokers=2, properties=BROKER) as kafka:
        topic = new_topic(kafka, replicas=2)
        admin = AdminClient({"bootstrap.servers": kafka.bootstrap})
        leader = admin.list_topics(topic, timeout=10).topics[topic].partitions[0].leader
        (near,) = (port for broker, port in kafka.ports.items() if broker != leader)
        meter = Meter(near)
        values = [f"{number} {'x' * 1000}" for number in range(1000)]
        produce(kafka, topic, values)
        kimport.configure(
            brokers=f"127.0.0.1:{kafka.ports[leader]}",
            topics=[topic],
            rack=f"rack-{near}",
            hosts={f"127.0.0.1:{near}": f"127.0.0.1:{meter.port}"},
        )
        process = kimport.start()
        wait_until(lambda: kimport.count() == 1000)
        assert meter.bytes > 1_000_000

        meter.close()
        produce(kafka, topic, values)
        wait_until(lambda: kimport.count() == 2000)
        kimport.stop(process)
        assert_each_once_in_order(kimport.logs(), consume(kafka.bootstrap, topic))
