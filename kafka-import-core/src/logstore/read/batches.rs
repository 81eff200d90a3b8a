//! Logs as Arrow batches.

use std::sync::Arc;

use arrow_array::{ArrayRef, RecordBatch, UInt32Array, UInt64Array, new_null_array};
use arrow_schema::{DataType, Field, FieldRef, Schema};
use arrow_select::take::take;

use super::query::{Path, paths};
use super::source::{Form, Selection};
use crate::error::{Error, Result, suggestion};
use crate::logstore::segment::{arrow_schema, damaged};
use crate::model::Column;

const CURSOR: &str = "_cursor";

pub(super) struct BatchForm {
    fields: Vec<Path>,
}

impl BatchForm {
    pub(super) fn new(fields: &[String]) -> Self {
        let mut fields = paths(fields);
        let only_cursor = fields.iter().all(|path| path.name == CURSOR);
        fields.retain(|path| only_cursor || path.name != CURSOR);
        Self { fields }
    }

    /// The columns asked for, without `_cursor`.
    fn columns(&self, table: &[Column]) -> Result<Vec<FieldRef>> {
        let all = arrow_schema(table).fields;
        if self.fields.is_empty() {
            return Ok(all.to_vec());
        }
        let column = |path: &Path| {
            all.iter().find(|field| Column::fold(field.name()) == path.folded).cloned().ok_or_else(
                || {
                    let near =
                        suggestion(&path.name, all.iter().map(|field| field.name().as_str()));
                    Error::config(format!("the table has no column \"{}\"{near}", path.name))
                },
            )
        };
        self.fields.iter().filter(|path| path.name != CURSOR).map(column).collect()
    }
}

impl Form for BatchForm {
    type Out = RecordBatch;

    fn check(&self, table: &[Column]) -> Result<()> {
        self.columns(table).map(drop)
    }

    fn needs(&self, column: &str) -> bool {
        let folded = Column::fold(column);
        self.fields.is_empty() || self.fields.iter().any(|path| path.folded == folded)
    }

    fn render(&self, Selection { rows, picked, table }: Selection<'_>) -> Result<RecordBatch> {
        let indices = UInt32Array::from_iter_values(picked.iter().map(|(row, _)| *row as u32));
        let array = |field: &FieldRef| match rows.batch.column_by_name(field.name()) {
            Some(array) if array.len() == picked.len() => Ok(array.clone()),
            Some(array) => take(array, &indices, None).map_err(damaged),
            None => Ok(new_null_array(field.data_type(), picked.len())),
        };
        let mut fields = self.columns(table)?;
        let mut arrays: Vec<ArrayRef> = fields.iter().map(array).collect::<Result<_>>()?;
        fields.push(Arc::new(Field::new(CURSOR, DataType::UInt64, false)));
        arrays.push(Arc::new(UInt64Array::from_iter_values(
            picked.iter().map(|(_, cursor)| *cursor),
        )));
        RecordBatch::try_new(Arc::new(Schema::new(fields)), arrays).map_err(damaged)
    }
}
