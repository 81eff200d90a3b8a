//! The files of messages that did not become logs.

use arrow_array::RecordBatch;
use arrow_schema::{DataType, Field, Fields, Schema};
use bytes::Bytes;
use jiff::Timestamp;
use object_store::PutPayload;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use super::cells::{Cells, PairCells, Scalar, timestamp};
use super::column::{Layout, Leaf, Pager, Pairs};
use super::file::{self, Group, damaged};
use super::schema::{data_type, headers_type};
use crate::error::Result;
use crate::model::{ColumnType, Offset};

/// A message, a part of one or a whole record batch that was kept aside instead of being imported.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reject {
    /// The import that read it.
    pub import: String,
    /// Its topic, unless it came over HTTP.
    pub topic: Option<String>,
    /// Its partition, unless it came over HTTP.
    pub partition: Option<i32>,
    /// How often the partition's offsets had started again.
    pub generation: u32,
    /// Its offset, or a batch's first.
    pub offset: Offset,
    /// Which log of the message it is, or `None` for the whole message.
    pub item: Option<u32>,
    /// How many records it stands for.
    pub records: u64,
    /// Whether `bytes` is a whole record batch, covering `offset..end_offset`.
    pub batch: bool,
    /// The offset after its last.
    pub end_offset: Offset,
    /// Why it was rejected, in one word such as `too_large`.
    pub reason: String,
    /// What exactly was wrong.
    pub detail: String,
    /// Its size in bytes.
    pub size: u64,
    /// Kafka's timestamp.
    pub kafka_time: Option<Timestamp>,
    /// When it was read.
    pub received: Timestamp,
    /// The message's key.
    pub key: Option<Vec<u8>>,
    /// The message's headers, in order.
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    /// The value or batch. `None` for a tombstone, or if withheld.
    pub bytes: Option<Vec<u8>>,
    /// Whether the bytes were left out because remove or mask rules could not inspect them.
    pub withheld: bool,
}

const FLAT_COLUMNS: usize = 17;
const HEADERS: &str = "headers";

fn flat_columns() -> [(&'static str, DataType); FLAT_COLUMNS] {
    use DataType::{Binary, Boolean, Int32, Int64, Utf8};
    [
        ("import", Utf8),
        ("topic", Utf8),
        ("partition", Int32),
        ("generation", Int32),
        ("offset", Int64),
        ("item", Int32),
        ("records", Int64),
        ("batch", Boolean),
        ("end_offset", Int64),
        ("reason", Utf8),
        ("detail", Utf8),
        ("size", Int64),
        ("kafka_time", data_type(ColumnType::Timestamp)),
        ("received", data_type(ColumnType::Timestamp)),
        ("key", Binary),
        ("bytes", Binary),
        ("withheld", Boolean),
    ]
}

fn flat_cells(reject: &Reject) -> [Option<Scalar<'_>>; FLAT_COLUMNS] {
    use Scalar::{Bool, Bytes, Int32, Int64, Time};
    [
        Some(Bytes(reject.import.as_bytes())),
        reject.topic.as_ref().map(|topic| Bytes(topic.as_bytes())),
        reject.partition.map(Int32),
        Some(Int32(reject.generation as i32)),
        Some(Int64(reject.offset)),
        reject.item.map(|item| Int32(item as i32)),
        Some(Int64(reject.records as i64)),
        Some(Bool(reject.batch)),
        Some(Int64(reject.end_offset)),
        Some(Bytes(reject.reason.as_bytes())),
        Some(Bytes(reject.detail.as_bytes())),
        Some(Int64(reject.size as i64)),
        reject.kafka_time.map(|time| Time(time.as_microsecond())),
        Some(Time(reject.received.as_microsecond())),
        reject.key.as_deref().map(Bytes),
        reject.bytes.as_deref().map(Bytes),
        Some(Bool(reject.withheld)),
    ]
}

/// Encodes one file of rejects after another.
pub(crate) struct RejectWriter {
    rows: u32,
    size: usize,
    leaves: [Leaf; FLAT_COLUMNS],
    headers: Pairs,
    pager: Pager,
}

impl Default for RejectWriter {
    fn default() -> Self {
        let leaves = flat_columns().map(|(_, kind)| match kind {
            DataType::Utf8 | DataType::Binary => Leaf::new(Layout::Bytes),
            DataType::Boolean => Leaf::new(Layout::Boolean),
            _ => Leaf::new(Layout::Fixed),
        });
        Self { rows: 0, size: 0, leaves, headers: Pairs::list(), pager: Pager::default() }
    }
}

impl RejectWriter {
    pub(crate) fn push(&mut self, reject: &Reject) {
        for (cell, leaf) in flat_cells(reject).into_iter().zip(&mut self.leaves) {
            self.size += cell.map_or(0, |cell| cell.push(self.rows, leaf, &mut self.pager));
        }
        for (name, value) in &reject.headers {
            self.headers.push(self.rows, name, value.as_deref(), &mut self.pager);
            self.size += 16 + name.len() + value.as_ref().map_or(0, Vec::len);
        }
        self.rows += 1;
    }

    /// The size of the rejects before compression: a file is read back whole, so cut it by this.
    pub(crate) fn memory(&self) -> usize {
        self.size
    }

    /// The file, or `None` if nothing was pushed.
    pub(crate) fn finish(&mut self) -> Result<Option<PutPayload>> {
        if self.rows == 0 {
            return Ok(None);
        }
        let Self { rows, leaves, mut headers, mut pager, .. } = std::mem::take(self);
        let flat = leaves.map(|mut leaf| Vec::from_iter(leaf.close(rows, &mut pager)));
        let columns = flat.into_iter().chain([headers.close(rows, &mut pager)]).collect();
        let fields = flat_columns().into_iter().chain([(HEADERS, headers_type())]);
        let fields: Fields = fields.map(|(name, kind)| Field::new(name, kind, true)).collect();
        file::write(&Schema::new(fields), &[Group { rows, columns }], &mut pager).map(Some)
    }
}

pub(crate) fn read_rejects(file: Bytes) -> Result<Vec<Reject>> {
    let footer = file::open(&file)?;
    let mut rejects = Vec::new();
    for batch in
        ParquetRecordBatchReaderBuilder::new_with_metadata(file, footer).build().map_err(damaged)?
    {
        read_batch(&batch.map_err(damaged)?, &mut rejects)
            .ok_or_else(|| damaged("a reject lacks a required column"))?;
    }
    Ok(rejects)
}

fn read_batch(rows: &RecordBatch, rejects: &mut Vec<Reject>) -> Option<()> {
    let [import, topic, partition, generation, offset, item, records, batch, rest @ ..] =
        flat_columns().map(|(name, _)| Cells::named(rows, name));
    let [end_offset, reason, detail, size, kafka_time, received, key, bytes, withheld] = rest;
    let headers = PairCells::named(rows, HEADERS);
    for row in 0..rows.num_rows() {
        rejects.push(Reject {
            import: import.text(row)?.into(),
            topic: topic.text(row).map(Into::into),
            partition: partition.int(row).map(|index| index as i32),
            generation: generation.int(row)? as u32,
            offset: offset.int(row)?,
            item: item.int(row).map(|item| item as u32),
            records: records.int(row)? as u64,
            batch: matches!(batch.get(row)?, Scalar::Bool(true)),
            end_offset: end_offset.int(row)?,
            reason: reason.text(row)?.into(),
            detail: detail.text(row)?.into(),
            size: size.int(row)? as u64,
            kafka_time: kafka_time.int(row).map(timestamp),
            received: timestamp(received.int(row)?),
            key: key.bytes(row).map(Into::into),
            headers: headers
                .row(row)
                .map(|(name, value)| (name.into(), value.map(Into::into)))
                .collect(),
            bytes: bytes.bytes(row).map(Into::into),
            withheld: matches!(withheld.get(row)?, Scalar::Bool(true)),
        });
    }
    Some(())
}
