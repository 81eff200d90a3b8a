//! Remembers the idempotency keys of committed requests.
//!
//! A commit carries the receipts of its own requests. They are then merged into sorted side files,
//! so that commits and checkpoints stay small however many keys the window holds.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use bytes::Bytes;
use jiff::Timestamp;
use object_store::ObjectStoreExt;
use xxhash_rust::xxh3::xxh3_64;

use crate::logstore::state::{Place, Receipts, Refusal, State, read_receipts, upload_path};
use crate::{Logstore, Result, clock};

/// Inline receipts are moved to a file at this many commits, or this many keys.
const INLINE_COMMITS: usize = 32;
const INLINE_KEYS: usize = 4096;
/// Files are merged when this many are short of `FULL_FILE` keys.
const SMALL_FILES: usize = 16;
const FULL_FILE: usize = 32_768;

/// The start of the SHA-256 of an `Idempotency-Key`.
pub(super) type Key = [u8; 12];
/// Tells a retry from another batch that reuses its key.
pub(super) type Fingerprint = [u8; 4];
/// A key, its fingerprint, and the Unix second at which it expires, big-endian.
type Receipt = [u8; 20];

pub(super) fn key_of(header: &[u8]) -> Key {
    *digest(&SHA256, header).as_ref().first_chunk().expect("a digest is longer than a key")
}

pub(super) fn fingerprint(body: &[u8]) -> Fingerprint {
    (xxh3_64(body) as u32).to_be_bytes()
}

fn is_live(receipt: &Receipt, now: Timestamp) -> bool {
    let [.., a, b, c, d] = *receipt;
    i64::from(u32::from_be_bytes([a, b, c, d])) > now.as_second()
}

fn find(sorted: &[u8], key: &Key, now: Timestamp) -> Option<Fingerprint> {
    let receipts: &[Receipt] = sorted.as_chunks().0;
    let from = receipts.partition_point(|receipt| receipt[..12] < key[..]);
    let mut same = receipts[from..].iter().take_while(|receipt| receipt.starts_with(key));
    same.find(|receipt| is_live(receipt, now))
        .and_then(|receipt| receipt[12..].first_chunk().copied())
}

fn name(commit: u64) -> String {
    format!("{commit:020}")
}

/// Every receipt of one state, in memory.
#[derive(Clone, Default)]
pub(super) struct Known {
    pub state: State,
    files: HashMap<String, Bytes>,
}

impl Known {
    /// Moves on to the store's newest state, and reads the files that are new in it.
    pub(super) async fn refreshed(&self, store: &Logstore) -> Result<Self> {
        let objects = store.objects();
        let read = |mut state: State| async move {
            // A damaged file then stops keyed requests for no longer than its keys last.
            forget_expired(&mut state, clock::now());
            let mut files = HashMap::new();
            for (path, hash) in state.receipt_files() {
                let bytes = match self.files.get(path) {
                    Some(bytes) => bytes.clone(),
                    None => read_receipts(objects, path, hash).await?,
                };
                files.insert(path.to_owned(), bytes);
            }
            Ok(Self { state, files })
        };
        store.with_side_files(read).await
    }

    fn bytes<'a>(&'a self, receipts: &'a Receipts) -> &'a [u8] {
        match &receipts.place {
            Place::Inline(bytes) => bytes,
            Place::File { path, .. } => &self.files[path],
        }
    }

    pub(super) fn get(&self, key: &Key, now: Timestamp) -> Option<Fingerprint> {
        self.state.receipts.values().find_map(|receipts| find(self.bytes(receipts), key, now))
    }

    /// Merges what has gathered, if anything has.
    pub(super) async fn merge(&self, store: &Logstore) -> Result<()> {
        let (due, now) = (due(&self.state), clock::now());
        let Some((newest, _)) = due.last().cloned() else { return Ok(()) };
        let all = due.iter().flat_map(|(_, receipts)| self.bytes(receipts).as_chunks().0);
        let mut live: Vec<Receipt> = all.filter(|receipt| is_live(receipt, now)).copied().collect();
        live.sort();
        let (count, file) = (live.len(), live.into_flattened());
        let (path, hash) = (upload_path("_kimport", self.state.commits, "keys"), xxh3_64(&file));
        store.objects().put(&path.as_str().into(), file.into()).await?;
        let expires = due.iter().map(|(_, receipts)| receipts.expires).fold(now, Timestamp::max);
        let merged =
            Arc::new(Receipts { count, expires, place: Place::File { path: path.clone(), hash } });
        let replace = move |state: &mut State| {
            state.check_upload(&path)?;
            for (name, receipts) in &due {
                if state.receipts.remove(name).is_none_or(|stored| stored != *receipts) {
                    return Err(Refusal::Stale("they have expired or been merged since".into()));
                }
            }
            state.receipts.insert(newest.clone(), merged.clone());
            Ok(())
        };
        store.commit(replace).await.map(drop)
    }
}

/// The entries to merge now, oldest first.
pub(super) fn due(state: &State) -> Vec<(String, Arc<Receipts>)> {
    let small = state.receipts.iter().filter(|(_, receipts)| receipts.count < FULL_FILE);
    let (inline, files): (Vec<_>, Vec<_>) = small
        .map(|(name, receipts)| (name.clone(), receipts.clone()))
        .partition(|(_, receipts)| matches!(receipts.place, Place::Inline(_)));
    let keys: usize = inline.iter().map(|(_, receipts)| receipts.count).sum();
    match () {
        () if files.len() >= SMALL_FILES => files,
        () if inline.len() >= INLINE_COMMITS || keys >= INLINE_KEYS => inline,
        () => Vec::new(),
    }
}

/// How many keys the store remembers.
pub(super) fn count(state: &State, now: Timestamp) -> usize {
    state
        .receipts
        .values()
        .filter(|receipts| receipts.expires > now)
        .map(|receipts| receipts.count)
        .sum()
}

pub(super) fn forget_expired(state: &mut State, now: Timestamp) {
    for (name, receipts) in &state.receipts.clone() {
        if receipts.expires <= now {
            state.receipts.remove(name);
        }
    }
}

/// Keys that were free in one state, to be stored along with their logs.
pub(super) struct Claim {
    /// How many commits that state had.
    pub checked: u64,
    pub keys: Vec<(Key, Fingerprint)>,
    pub window: Duration,
}

impl Claim {
    pub(super) fn apply(&self, state: &mut State) -> Result<(), Refusal> {
        let now = state.head.time;
        if self.keys.is_empty() {
            return Ok(());
        }
        let taken = |receipts: &Receipts| match &receipts.place {
            Place::Inline(bytes) => {
                self.keys.iter().any(|(key, _)| find(bytes, key, now).is_some())
            }
            // It cannot be read from here, so it may hold one.
            Place::File { .. } => true,
        };
        if state.receipts.range(name(self.checked)..).any(|(_, receipts)| taken(receipts))
            || state.receipts.contains_key(&name(state.commits))
        {
            return Err(Refusal::Stale("another writer may have stored one of the keys".into()));
        }
        let second = u32::try_from((now + self.window).as_second() + 1).unwrap_or(u32::MAX);
        let mut keys = self.keys.clone();
        keys.sort_unstable();
        let bytes = keys
            .iter()
            .flat_map(|(key, print)| key.iter().chain(print).copied().chain(second.to_be_bytes()));
        let expires = Timestamp::from_second(second.into()).expect("any u32 is in range");
        let receipts =
            Receipts { count: keys.len(), expires, place: Place::Inline(bytes.collect()) };
        forget_expired(state, now);
        state.receipts.insert(name(state.commits), Arc::new(receipts));
        Ok(())
    }
}
