//! A small broker that serves folders of partition logs over the Kafka wire protocol.
