//! The pipeline from Kafka through parsing into a logstore.
