//! A Kafka client for importing.

mod address;
pub(crate) mod batch;
mod config;

pub use config::{ConnectionConfig, SaslConfig, SaslMechanism, TlsConfig};
pub(crate) use config::{deserialize_list, deserialize_tls};
