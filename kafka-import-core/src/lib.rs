//! Imports Kafka topics, exactly once, into a sharded log store that is a Delta table.

mod budget;
mod clock;
mod config;
mod error;
mod import;
mod kafka;
mod logstore;
mod model;
mod parse;
mod replay;
#[cfg_attr(not(feature = "server"), path = "server/absent.rs")]
mod server;
mod units;

pub use config::{AlarmConfig, HttpConfig, ServerConfig};
pub use config::{Config, ImportConfig, Isolation, OnGap, Routing, Start};
pub use error::{Error, ErrorKind, Result};
pub use import::tools::{
    Backlog, Checked, Compared, Groups, ImportCheck, LineParser, ParsedLines, Preview, Reconciled,
    Retried, StoreCheck, capture_import, check, reconcile, retry_rejects,
};
pub use import::{
    Bottleneck, Handle, ImportProgress, Importer, Phase, Progress, Reset, ResetTo, Until,
};
pub use kafka::{
    ConnectionConfig, Group, GroupMember, GroupOffset, GroupSummary, SaslConfig, SaslMechanism,
    TlsConfig,
};
pub use logstore::TableColumn;
pub use logstore::{Content, FieldMatch, Lines, Log, Output, Query, parse_time};
pub use logstore::{
    Counters, Event, EventKind, ImportStatus, Logstore, LogstoreConfig, PositionStatus,
    ShardStatus, Status,
};
pub use logstore::{
    Maintained, Problem, Reader, ReaderStatus, Reject, Retention, Verified, Watermark,
};
pub use model::{ColumnType, Cursor, Offset, Partition, ShardId};
pub use parse::{
    ColumnConfig, Condition, Counts, Format, Literal, Mask, OnError, ParseConfig, ParseField,
    Rename, Rule, Suggestions, TimeConfig, TimeFallback,
};
pub use replay::{CaptureOptions, Captured, CapturedPartition, capture};
pub use units::{Rate, Secret, Size, parse_duration};
