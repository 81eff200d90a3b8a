//! A Kafka client for importing.

pub(crate) mod batch;
