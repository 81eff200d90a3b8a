//! The logstore: Parquet segments under a Delta commit log.

pub(crate) mod segment;

mod committer;
mod config;
mod delta;
mod location;
mod route;
pub(crate) mod state;
mod status;
mod store;
#[cfg(test)]
pub(crate) mod testing;
#[cfg(test)]
mod tests;

pub(crate) use self::committer::{Commit, Lane};
pub use self::config::LogstoreConfig;
pub(crate) use self::route::{Router, Target};
pub use self::state::{Counters, Event, EventKind};
pub use self::status::{ImportStatus, PositionStatus, ShardStatus, Status};
pub(crate) use self::store::Area;
pub use self::store::Logstore;
