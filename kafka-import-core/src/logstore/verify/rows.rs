//! Checks a segment's rows against what the log says of them.

use std::collections::BTreeMap;
use std::ops::Range;

use arrow_array::types::{Int32Type, Int64Type, TimestampMicrosecondType};
use arrow_array::{Array, PrimitiveArray, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::origins::Origins;
use crate::logstore::state::Segment;
use crate::{Cursor, Error, Result, ShardId};

const COLUMNS: [&str; 8] =
    ["_time", "_shard", "_import", "_topic", "_partition", "_generation", "_offset", "_item"];

/// Shows `origins` the rows with a cursor in `wanted`, and returns how many those are.
pub(super) fn check(
    file: Bytes,
    segment: &Segment,
    wanted: Range<Cursor>,
    origins: &mut Origins,
) -> Result<u64> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(file).map_err(Error::damaged)?;
    let columns = ProjectionMask::columns(reader.parquet_schema(), COLUMNS);
    let (mut cursor, mut shards) = (segment.first, BTreeMap::<ShardId, u64>::new());
    origins.enter_file(&segment.path);
    for rows in
        reader.with_projection(columns).with_batch_size(8192).build().map_err(Error::damaged)?
    {
        let rows = rows.map_err(Error::damaged)?;
        let (earliest, latest) = segment.stats.time;
        let times = column::<PrimitiveArray<TimestampMicrosecondType>>(&rows, "_time")?;
        if !times.values().iter().all(|time| (earliest..=latest).contains(time)) {
            return Err(Error::damaged("it has a _time outside the range that the log gives"));
        }
        for run in
            column::<PrimitiveArray<Int32Type>>(&rows, "_shard")?.values().chunk_by(PartialEq::eq)
        {
            *shards.entry(run[0] as ShardId).or_default() += run.len() as u64;
        }
        note_origins(&rows, cursor, &wanted, origins)?;
        cursor += rows.num_rows() as u64;
    }
    if cursor != segment.end() {
        let (found, listed) = (cursor - segment.first, segment.stats.rows);
        return Err(Error::damaged(format!("it has {found} rows, but the log says {listed}")));
    }
    for shard in shards.keys().chain(segment.shards.keys()) {
        let found = shards.get(shard).copied().unwrap_or(0);
        let listed = segment.shards.get(shard).map_or(0, |load| load.rows);
        if found != listed {
            return Err(Error::damaged(format!(
                "it has {found} rows of shard {shard}, but the log says {listed}"
            )));
        }
    }
    Ok(wanted.end.min(cursor) - wanted.start.max(segment.first))
}

fn note_origins(
    rows: &RecordBatch,
    first: Cursor,
    wanted: &Range<Cursor>,
    origins: &mut Origins,
) -> Result<()> {
    // Logs that came over HTTP have no topic, and no order to keep.
    let Ok(topics) = column::<StringArray>(rows, "_topic") else { return Ok(()) };
    let imports = column::<StringArray>(rows, "_import")?;
    let offsets = column::<PrimitiveArray<Int64Type>>(rows, "_offset")?;
    let int = |name| column::<PrimitiveArray<Int32Type>>(rows, name);
    let (partitions, generations, items) = (int("_partition")?, int("_generation")?, int("_item")?);
    let mut last = None;
    for (row, cursor) in (0..rows.num_rows()).zip(first..) {
        if topics.is_null(row) || !wanted.contains(&cursor) {
            continue;
        }
        let name = (
            imports.value(row),
            topics.value(row),
            partitions.value(row),
            generations.value(row) as u32,
        );
        let source = match last {
            Some((same, source)) if same == name => source,
            _ => last.insert((name, origins.source(name))).1,
        };
        origins.log(source, offsets.value(row), items.value(row) as u32, cursor);
    }
    Ok(())
}

fn column<'a, T: 'static>(rows: &'a RecordBatch, name: &str) -> Result<&'a T> {
    let column = rows.column_by_name(name).and_then(|column| column.as_any().downcast_ref());
    column.ok_or_else(|| Error::damaged(format!("it has no valid {name} column")))
}
