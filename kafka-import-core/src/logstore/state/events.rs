//! What happened to a store that an operator may want to know.

use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{Offset, Partition};

/// Something that happened to a store, kept for as long as the store is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Event {
    /// When it was committed.
    pub time: Timestamp,
    /// What happened. Its `Display` is one line for people.
    #[serde(flatten)]
    pub kind: EventKind,
}

/// The kinds of [`Event`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
#[non_exhaustive]
pub enum EventKind {
    /// Kafka deleted the offsets `from..to` before they were read.
    Gap { import: String, partition: Partition, from: Offset, to: Offset },
    /// Kafka cut the log back after it was read up to `from`; reading went on at `to`.
    Truncated { import: String, partition: Partition, from: Offset, to: Offset },
    /// The topic was deleted and made again; the new one is read from its start.
    Recreated { import: String, topic: String },
}

impl fmt::Display for EventKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Gap { import, partition, from, to } => write!(
                f,
                "{import}: {partition}: Kafka deleted {} records (offsets {from} to {}) before they were read",
                to - from,
                to - 1
            ),
            Self::Truncated { import, partition, from, to } => write!(
                f,
                "{import}: {partition}: Kafka cut its log back from offset {from} to {to}; what it holds from there is new"
            ),
            Self::Recreated { import, topic } => {
                write!(f, "{import}: {topic} was deleted and made again; reading it from its start")
            }
        }
    }
}
