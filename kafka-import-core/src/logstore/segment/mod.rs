//! The Parquet files that hold logs and rejects.
