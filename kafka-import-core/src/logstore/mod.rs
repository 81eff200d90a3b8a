//! The logstore: Parquet segments under a Delta commit log.

pub(crate) mod segment;
