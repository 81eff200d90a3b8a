//! What tests of a logstore share: a faulty object store, and a minimal importer.

mod faulty;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use self::faulty::{Fault, Faulty, Gate, Op};
use super::segment::Stats;
use super::state::{Advance, Append, Load, State, Stored, Upload};
use super::{Area, Commit, Logstore, LogstoreConfig};
use crate::model::Position;
use crate::{Offset, Partition, Rate, Result, ShardId};

pub(crate) const IMPORT: &str = "app";

/// The default settings, but for a rate that holds nothing back.
pub(crate) fn config() -> LogstoreConfig {
    let flush_interval = Some(std::time::Duration::from_secs(1));
    LogstoreConfig { shard_rate: Rate::Unlimited, flush_interval, ..LogstoreConfig::new("test") }
}

impl Faulty {
    /// A handle on this connection, as a process has that has read nothing yet.
    pub(crate) fn handle(&self) -> Logstore {
        Logstore::on(Arc::new(self.clone()))
    }

    /// A handle to the store here, which is created if need be.
    pub(crate) async fn create(&self, config: &LogstoreConfig) -> Logstore {
        let store = self.handle();
        start(&store, config).await;
        store
    }

    /// What a new process finds.
    pub(crate) async fn reopen(&self) -> Result<State> {
        self.peer().handle().refresh().await
    }
}

/// Prepares the store, with positions for the first 16 [`partition`]s.
pub(crate) async fn start(store: &Logstore, config: &LogstoreConfig) {
    store.prepare(config).await.unwrap();
    let begin = |state: &mut State| {
        if !state.imports.contains_key(IMPORT) {
            state.imports.insert(IMPORT.into(), Arc::default());
            (0..16).for_each(|n| state.set_position(IMPORT, &partition(n), Stored::at(0, 0)));
        }
        Ok(())
    };
    store.commit(begin).await.unwrap();
}

pub(crate) fn partition(index: i32) -> Partition {
    Partition { topic: "web".into(), index }
}

/// Where `state` reads a partition next.
pub(crate) fn offset(state: &State, index: i32) -> Offset {
    state.position(IMPORT, &partition(index)).unwrap().position.offset
}

/// The change that stores `upload` as a partition's logs from offset `from` on.
pub(crate) fn append(index: i32, from: Offset, upload: Upload) -> Append {
    let to = Position { offset: from + upload.stats.rows as Offset, ..Position::default() };
    Append {
        import: IMPORT.into(),
        advances: vec![Advance { partition: partition(index), generation: 0, from, to }],
        segment: Some(upload),
        ..Append::default()
    }
}

/// Uploads a file that stands for one log of `bytes` on `shard`, for tests that never read it.
pub(crate) async fn opaque(store: &Logstore, shard: ShardId, bytes: u64) -> Upload {
    Upload {
        path: store.upload(Area::Data, "log".into()).await.unwrap(),
        size: 3,
        hash: xxhash_rust::xxh3::xxh3_64(b"log"),
        stats: Stats { rows: 1, time: (0, 0), shards: (shard, shard), topics: None },
        shards: BTreeMap::from([(shard, Load { rows: 1, bytes })]),
        columns: Vec::new(),
    }
}

pub(crate) async fn commit(store: &Logstore, append: Append) -> Result<Commit> {
    store.commit(move |state| append.apply(state)).await
}

/// Tries to store a partition's next log as an [`opaque`] file.
pub(crate) async fn try_next(store: &Logstore, index: i32) -> Result<Commit> {
    let from = offset(&store.state(), index);
    commit(store, append(index, from, opaque(store, 0, 100).await)).await
}

/// Stores a partition's next `count` logs, a commit each.
pub(crate) async fn fill(store: &Logstore, index: i32, count: usize) {
    for _ in 0..count {
        assert!(matches!(try_next(store, index).await.unwrap(), Commit::Won(_)));
    }
}
