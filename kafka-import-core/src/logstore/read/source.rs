//! Fetching and decoding one segment's row groups.

use std::ops::Range;
use std::sync::Arc;

use arrow_array::{BooleanArray, RecordBatchReader};
use bytes::{Buf, Bytes};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder, RowSelection,
};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaDataReader;
use parquet::file::reader::{ChunkReader, Length};
use xxhash_rust::xxh3::xxh3_64;

use super::filter::Filter;
use super::rows::{Rows, Shapes};
use crate::error::{Error, Result};
use crate::logstore::segment::{check_chunk, chunk_range, damaged};
use crate::logstore::state::Segment;
use crate::model::{Column, Cursor};

/// A file up to this size is fetched whole; of a larger one, the last `TAIL` bytes come first.
const SMALL_FILE: u64 = 256 << 10;
const TAIL: u64 = 64 << 10;
/// A batch of this many rows stays in cache until it is rendered.
const BATCH_ROWS: usize = 2048;

/// What a reader makes of the logs that its filter picks.
pub(super) trait Form: Send + Sync + 'static {
    type Out: Send + 'static;

    /// Refuses to start on a table with these field columns.
    fn check(&self, _table: &[Column]) -> Result<()> {
        Ok(())
    }

    fn needs(&self, column: &str) -> bool;

    fn render(&self, selection: Selection<'_>) -> Result<Self::Out>;

    /// What to hand out on reaching the end of the store.
    fn caught_up(&self, _next: Cursor) -> Option<Self::Out> {
        None
    }
}

/// At least one row of a batch.
pub(super) struct Selection<'a> {
    pub rows: &'a Rows<'a>,
    /// Each row's index and cursor.
    pub picked: &'a [(usize, Cursor)],
    /// The table's field columns.
    pub table: &'a [Column],
}

/// A segment whose footer has been read.
pub(super) struct Source {
    pub segment: Arc<Segment>,
    footer: ArrowReaderMetadata,
    /// The file, if it is small.
    whole: Option<Bytes>,
}

/// A row group to read, from `cursors.start` on.
pub(super) struct Part {
    pub source: Arc<Source>,
    pub cursors: Range<Cursor>,
    group: usize,
    /// How many of its rows come before `cursors`.
    skip: usize,
}

impl Source {
    pub(super) async fn open(objects: &dyn ObjectStore, segment: Arc<Segment>) -> Result<Self> {
        let (path, size) = (Path::from(segment.path.as_str()), segment.size);
        let mut wanted = if size <= SMALL_FILE { size } else { TAIL };
        loop {
            let tail = match objects.get_range(&path, size - wanted..size).await {
                Ok(tail) if tail.len() as u64 == wanted => tail,
                Ok(_) => return Err(damaged("it is cut short")),
                Err(_) if objects.head(&path).await.is_ok_and(|file| file.size < size) => {
                    return Err(damaged("it is cut short"));
                }
                Err(error) => return Err(unreachable_file(error)),
            };
            let whole = (wanted == size).then(|| tail.clone());
            if whole.as_ref().is_some_and(|file| xxh3_64(file) != segment.hash) {
                return Err(damaged("it fails its checksum"));
            }
            let mut reader = ParquetMetaDataReader::new();
            match reader.try_parse_sized(&tail, size) {
                Err(ParquetError::NeedMoreData(more))
                    if (wanted + 1..=size).contains(&(more as u64)) =>
                {
                    wanted = more as u64;
                }
                parsed => {
                    let footer = Arc::new(parsed.and_then(|()| reader.finish()).map_err(damaged)?);
                    let footer = ArrowReaderMetadata::try_new(footer, Default::default());
                    return Ok(Self { segment, footer: footer.map_err(damaged)?, whole });
                }
            }
        }
    }

    /// The row groups that may have logs for this filter at or after `from`.
    pub(super) fn parts(self, from: Cursor, filter: &Filter) -> Result<Vec<Part>> {
        let (source, mut parts) = (Arc::new(self), Vec::new());
        let mut first = source.segment.first;
        for (group, about) in source.footer.metadata().row_groups().iter().enumerate() {
            let end = first.saturating_add(about.num_rows() as u64);
            let cursors = first.max(from)..end;
            if !cursors.is_empty() && filter.may_keep_group(about) {
                let skip = (cursors.start - first) as usize;
                parts.push(Part { source: source.clone(), cursors, group, skip });
            }
            first = end;
        }
        if first != source.segment.end() {
            return Err(damaged("its row count is not the one that was committed"));
        }
        Ok(parts)
    }

    fn columns(&self, needed: impl Fn(&str) -> bool) -> ProjectionMask {
        let fields = self.footer.schema().fields.iter().enumerate();
        let roots = fields.filter(|(_, field)| needed(field.name())).map(|(root, _)| root);
        ProjectionMask::roots(self.footer.parquet_schema(), roots)
    }
}

fn unreachable_file(error: object_store::Error) -> Error {
    match error {
        object_store::Error::NotFound { .. } => Error::damaged("the file is missing"),
        error => error.into(),
    }
}

impl Part {
    /// What `form` makes of the matching logs. The columns that the filter tests are read first, and
    /// the others only for the rows that pass.
    pub(super) async fn read<F: Form>(
        self,
        objects: Arc<dyn ObjectStore>,
        filter: Arc<Filter>,
        form: Arc<F>,
        table: Arc<[Column]>,
    ) -> Result<Vec<F::Out>> {
        let part = Arc::new(self);
        let mut kept = None;
        if filter.tests_columns() {
            let chunks =
                part.fetch(&*objects, part.source.columns(|name| filter.tests(name))).await?;
            let (part, filter) = (part.clone(), filter.clone());
            kept = Some(on_a_core(move || part.test(chunks, &filter)).await?);
        }
        if kept.as_ref().is_some_and(|kept| !kept.contains(&true)) {
            return Ok(Vec::new());
        }
        let columns = part.source.columns(|name| form.needs(name) || filter.searches(name));
        let chunks = part.fetch(&*objects, columns).await?;
        on_a_core(move || part.render(chunks, kept, &filter, &*form, &table)).await
    }

    async fn fetch(&self, objects: &dyn ObjectStore, columns: ProjectionMask) -> Result<Chunks> {
        let Source { segment, footer, whole } = &*self.source;
        let all = footer.metadata().row_group(self.group).columns();
        let leaves: Vec<usize> =
            (0..all.len()).filter(|leaf| columns.leaf_included(*leaf)).collect();
        let ranges = leaves.iter().map(|leaf| chunk_range(&all[*leaf], segment.size));
        let ranges: Vec<_> = ranges.collect::<Result<_>>()?;
        let bytes = match whole {
            Some(file) => {
                ranges.iter().map(|at| file.slice(at.start as usize..at.end as usize)).collect()
            }
            None => objects
                .get_ranges(&segment.path.as_str().into(), &ranges)
                .await
                .map_err(unreachable_file)?,
        };
        let pieces = ranges.iter().map(|range| range.start).zip(bytes).collect();
        Ok(Chunks { columns, leaves, pieces })
    }

    /// Which rows of `cursors` pass the tests of columns.
    fn test(&self, chunks: Chunks, filter: &Filter) -> Result<Vec<bool>> {
        let reader = self.decode(chunks, None)?;
        let (mut shapes, mut kept) = (Shapes::new(&reader.schema()), Vec::new());
        for batch in reader {
            let batch = batch.map_err(damaged)?;
            let rows = Rows::new(&batch, &mut shapes)?;
            kept.extend((0..batch.num_rows()).map(|row| filter.keeps(&rows, row)));
        }
        Ok(kept)
    }

    fn render<F: Form>(
        &self,
        chunks: Chunks,
        kept: Option<Vec<bool>>,
        filter: &Filter,
        form: &F,
        table: &[Column],
    ) -> Result<Vec<F::Out>> {
        let kept = kept.filter(|kept| kept.contains(&false));
        let is_kept =
            |index: usize| kept.as_ref().is_none_or(|kept| kept.get(index) == Some(&true));
        let mut cursors =
            self.cursors.clone().filter(|at| is_kept((at - self.cursors.start) as usize));
        let reader = self.decode(chunks, kept.as_deref())?;
        let (mut shapes, mut search, mut out) =
            (Shapes::new(&reader.schema()), filter.search(), Vec::new());
        for batch in reader {
            let batch = batch.map_err(damaged)?;
            let rows = &Rows::new(&batch, &mut shapes)?;
            let decoded = (0..batch.num_rows()).zip(&mut cursors);
            let picked: Vec<_> = decoded.filter(|(row, _)| search.matches(rows, *row)).collect();
            if !picked.is_empty() {
                out.push(form.render(Selection { rows, picked: &picked, table })?);
            }
        }
        match cursors.next() {
            None => Ok(out),
            Some(_) => Err(damaged("a row group has fewer rows than its footer says")),
        }
    }

    fn decode(&self, chunks: Chunks, kept: Option<&[bool]>) -> Result<ParquetRecordBatchReader> {
        let footer = self.source.footer.clone();
        for (leaf, (_, bytes)) in chunks.leaves.iter().zip(&chunks.pieces) {
            check_chunk(footer.metadata(), self.group, *leaf, bytes)?;
        }
        let columns = chunks.columns.clone();
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(chunks, footer)
            .with_row_groups(vec![self.group])
            .with_projection(columns)
            .with_batch_size(BATCH_ROWS);
        let reader = match kept {
            Some(kept) => {
                let rows = [vec![false; self.skip], kept.to_vec()].map(BooleanArray::from);
                reader.with_row_selection(RowSelection::from_filters(&rows))
            }
            None if self.skip > 0 => reader.with_offset(self.skip),
            None => reader,
        };
        reader.build().map_err(damaged)
    }
}

/// The chunks passed their checksums, so only a damaged footer can make the decoder panic.
async fn on_a_core<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(damaged)?
}

/// Some columns of a row group.
struct Chunks {
    columns: ProjectionMask,
    leaves: Vec<usize>,
    /// Each leaf's place in the file, and its bytes.
    pieces: Vec<(u64, Bytes)>,
}

impl Chunks {
    /// From `start` to the end of its chunk.
    fn rest(&self, start: u64) -> Result<Bytes, ParquetError> {
        let piece = self.pieces[..self.pieces.partition_point(|(at, _)| *at <= start)].last();
        let piece = piece.filter(|(at, bytes)| (*at..*at + bytes.len() as u64).contains(&start));
        let (at, bytes) =
            piece.ok_or_else(|| ParquetError::EOF("a page is outside its chunk".into()))?;
        Ok(bytes.slice((start - at) as usize..))
    }
}

impl Length for Chunks {
    fn len(&self) -> u64 {
        self.pieces.last().map_or(0, |(at, bytes)| at + bytes.len() as u64)
    }
}

impl ChunkReader for Chunks {
    type T = bytes::buf::Reader<Bytes>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        self.rest(start).map(Buf::reader)
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.rest(start)?.get_bytes(0, length)
    }
}
