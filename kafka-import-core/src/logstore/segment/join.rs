//! Joining consecutive segments into one.

use arrow_array::RecordBatch;
use bytes::Bytes;
use foldhash::HashMap;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::file::metadata::RowGroupMetaData;

use super::cells::{Cells, PairCells, Provenance};
use super::column::Chunk;
use super::file::{self, Group, chunk_range, damaged};
use super::schema::{CONTENT, arrow_schema, at};
use super::table::{CONTENT_FIELD, Encoded, GROUP_BYTES, GROUP_ROWS, Table};
use crate::error::{Error, Result};
use crate::model::Column;

/// The files' rows, in order, as one segment. `columns` are the table's.
pub(crate) fn join(files: &[Bytes], columns: &[Column]) -> Result<Encoded> {
    let schema = arrow_schema(columns);
    let mut table = Table::new();
    let mut fields = HashMap::from_iter([(CONTENT, CONTENT_FIELD)]);
    let known: HashMap<_, _> =
        schema.fields.iter().enumerate().map(|(at, it)| (it.name(), at)).collect();
    for file in files {
        let footer = file::open(file)?;
        // Where each of the file's columns is in the new one.
        let mut positions = Vec::new();
        for field in &footer.schema().fields {
            let same =
                |at: &&usize| schema.field(**at).data_type().equals_datatype(field.data_type());
            let Some(&position) = known.get(field.name()).filter(same) else {
                return Err(damaged(format_args!(
                    "its column {} is not the table's",
                    field.name()
                )));
            };
            positions.push(position.checked_sub(at::FIELDS).map_or(position, |index| {
                let column = &columns[index];
                let field =
                    fields.entry(&column.name).or_insert_with(|| table.add_field(column.clone()));
                Table::position(*field)
            }));
        }
        for (index, group) in footer.metadata().row_groups().iter().enumerate() {
            if is_large(group) {
                table.append(copy(file, group, &positions)?);
            } else {
                encode_again(file, &footer, index, &fields, &mut table)?;
            }
        }
    }
    table.finish()?.ok_or_else(|| Error::failed("there are no rows to join"))
}

fn is_large(group: &RowGroupMetaData) -> bool {
    group.num_rows() >= i64::from(GROUP_ROWS / 8)
        || group.total_byte_size() >= GROUP_BYTES as i64 / 16
}

fn copy(file: &Bytes, group: &RowGroupMetaData, positions: &[usize]) -> Result<Group> {
    let mut columns = vec![Vec::new(); positions.iter().max().map_or(0, |last| last + 1)];
    for (leaf, chunk) in group.columns().iter().enumerate() {
        let range = chunk_range(chunk, file.len() as u64)?;
        columns[positions[group.schema_descr().get_column_root_idx(leaf)]].push(Chunk {
            pages: vec![file.slice(range.start as usize..range.end as usize)],
            dictionary: (chunk.data_page_offset() as u64).saturating_sub(range.start) as usize,
            uncompressed: chunk.uncompressed_size() as usize,
            values: chunk.num_values() as usize,
            encodings: chunk.encodings().collect(),
            statistics: chunk.statistics().cloned(),
        });
    }
    Ok(Group { rows: group.num_rows().try_into().map_err(damaged)?, columns })
}

fn encode_again(
    file: &Bytes,
    footer: &ArrowReaderMetadata,
    group: usize,
    fields: &HashMap<&str, usize>,
    table: &mut Table,
) -> Result<()> {
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), footer.clone());
    for batch in reader.with_row_groups(vec![group]).build().map_err(damaged)? {
        push_rows(&batch.map_err(damaged)?, fields, table)?;
    }
    Ok(())
}

fn push_rows(batch: &RecordBatch, fields: &HashMap<&str, usize>, table: &mut Table) -> Result<()> {
    let columns = batch.schema_ref().fields.iter().zip(batch.columns());
    let fields: Vec<_> = columns
        .filter_map(|(field, array)| Some((*fields.get(field.name().as_str())?, Cells::new(array))))
        .collect();
    let provenance = Provenance::new(batch);
    let [raw, shape] = ["_raw", "_shape"].map(|name| Cells::named(batch, name));
    let [extra, spelling] = ["_extra", "_spelling"].map(|name| PairCells::named(batch, name));
    let mut last = None;
    for index in 0..batch.num_rows() {
        let (origin, row) = provenance.get(index)?;
        if last.replace(origin) != Some(origin) {
            table.origin(origin);
        }
        let (at, pager, mut size) = (table.row, &mut table.pager, 0);
        for (field, cells) in &fields {
            size +=
                cells.get(index).map_or(0, |cell| cell.push(at, &mut table.fields[*field], pager));
        }
        for (cells, leaf) in [(&raw, &mut table.raw), (&shape, &mut table.shape)] {
            size += cells.get(index).map_or(0, |cell| cell.push(at, leaf, pager));
        }
        for (cells, pairs) in [(&extra, &mut table.extra), (&spelling, &mut table.spelling)] {
            for (key, value) in cells.row(index) {
                pairs.push(at, key, value, pager);
                size += key.len() + value.map_or(0, <[u8]>::len);
            }
        }
        if table.end_row(row, provenance.headers.row(index), size) && table.is_full(0) {
            table.close_group();
        }
    }
    Ok(())
}
