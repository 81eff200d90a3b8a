//! The Parquet files that hold logs and rejects.
//!
//! `writer` takes logs. `placement` decides where an object's values go, `table` gathers cells into
//! row groups, `column` encodes them as pages, and `file` puts a footer on those.

mod catalog;
mod cells;
mod column;
mod file;
mod join;
mod placement;
mod rejects;
mod schema;
mod shape;
mod stats;
mod table;
mod writer;

pub(crate) use catalog::{Catalog, MAX_COLUMNS};
pub(crate) use join::join;
pub use rejects::Reject;
pub(crate) use rejects::{RejectWriter, read_rejects};
pub(crate) use schema::{columns_of, delta_schema};
pub(crate) use stats::Stats;
pub(crate) use table::{Encoded, Origin, Row};
pub(crate) use writer::SegmentWriter;
