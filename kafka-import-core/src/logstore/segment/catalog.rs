//! Which keys are columns.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;

use crate::model::{Column, ColumnType};

/// A table with this many field columns takes no more, except declared ones.
pub(crate) const MAX_COLUMNS: usize = 500;

/// The table's field columns, shared by the workers of one process so that they agree on spelling
/// and on the cap.
#[derive(Clone, Default)]
pub(crate) struct Catalog {
    by_folded_name: Arc<Mutex<HashMap<String, Column>>>,
}

impl Catalog {
    pub(crate) fn new(stored: &[Column]) -> Self {
        let catalog = Self::default();
        catalog.reset(stored);
        catalog
    }

    /// Forgets every column that is not stored. Call it when another process changed the table.
    pub(crate) fn reset(&self, stored: &[Column]) {
        *self.lock() =
            stored.iter().map(|column| (Column::fold(&column.name), column.clone())).collect();
    }

    pub(super) fn find(&self, folded: &str) -> Option<Column> {
        self.lock().get(folded).cloned()
    }

    /// The column for an undeclared key, which is added if there is room.
    pub(super) fn admit(&self, key: &str) -> Option<Column> {
        let folded = Column::fold(key);
        let mut columns = self.lock();
        if columns.len() >= MAX_COLUMNS {
            return columns.get(&folded).cloned();
        }
        let new = || Column { name: key.to_owned(), kind: ColumnType::String };
        Some(columns.entry(folded).or_insert_with(new).clone())
    }

    /// A declared column under the table's spelling. It keeps its declared type even if the table
    /// has another, so that the commit refuses it.
    pub(super) fn declare(&self, column: &Column) -> Column {
        let mut columns = self.lock();
        let known = columns.entry(Column::fold(&column.name)).or_insert_with(|| column.clone());
        Column { name: known.name.clone(), kind: column.kind }
    }

    fn lock(&self) -> MutexGuard<'_, HashMap<String, Column>> {
        self.by_folded_name.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
