//! The Parquet files that hold logs and rejects.

mod catalog;
mod schema;
mod stats;

pub(crate) use catalog::{Catalog, MAX_COLUMNS};
pub(crate) use schema::{columns_of, delta_schema};
pub(crate) use stats::Stats;
