//! Chooses a shard for each log of a segment, and says when the segment must be cut.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::state::{Load, State};
use crate::ShardId;
use crate::units::MIB;

/// A small segment is still spread over this many shards.
const SPREAD: u64 = 8;

/// The bytes that this process has routed to each writable shard, committed or not.
#[derive(Debug, Default)]
pub(super) struct Bookings(Mutex<(Vec<ShardId>, Vec<u64>)>);

/// A writable shard's place in a [`Router`].
#[derive(Clone, Copy, Debug)]
pub(crate) struct Target(usize);

pub(crate) struct Router<'a> {
    bookings: &'a Bookings,
    /// The writable shards in hash order, and for each its highest hash and its load so far.
    ids: Vec<ShardId>,
    bounds: Vec<u128>,
    loads: Vec<Load>,
    /// A shard with this many bytes in the segment takes no further message.
    quota: u64,
    run_bytes: u64,
    /// The shard that balanced routing is filling, and the load at which it moves on.
    run: Option<(Target, u64)>,
    /// Where the search for a shard starts, so that short-lived writers do not all pick the first.
    rotation: usize,
}

impl<'a> Router<'a> {
    pub(super) fn new(state: &State, bookings: &'a Bookings, expected: u64) -> Self {
        let mut shards: Vec<_> =
            state.shards.writable().map(|(id, shard)| (shard.last, id)).collect();
        shards.sort_unstable();
        let (bounds, ids): (Vec<_>, Vec<_>) = shards.into_iter().unzip();
        let quota = state.settings.shard_quota().unwrap_or(u64::MAX);
        let share = expected / SPREAD.min(2 * ids.len() as u64);
        Self {
            bookings,
            loads: vec![Load::default(); ids.len()],
            run_bytes: share.min(quota / 4).clamp(1, 4 * MIB as u64),
            rotation: state.commits as usize,
            run: None,
            ids,
            bounds,
            quota,
        }
    }

    /// The shard whose range holds the hash of `key`.
    #[inline]
    pub(crate) fn by_key(&self, key: &[u8]) -> Target {
        let hash = xxhash_rust::xxh3::xxh3_128(key);
        Target(self.bounds.partition_point(|last| *last < hash))
    }

    /// The shard for the next message of a run, or `None` when every shard is full.
    #[inline]
    pub(crate) fn balanced(&mut self) -> Option<Target> {
        match self.run {
            Some((target, end)) if self.loads[target.0].bytes < end => Some(target),
            _ => self.start_run(),
        }
    }

    #[cold]
    fn start_run(&mut self) -> Option<Target> {
        let (ids, booked) = &mut *self.bookings.0.lock().unwrap();
        if *ids != self.ids {
            (*ids, *booked) = (self.ids.clone(), vec![0; self.ids.len()]);
        }
        if let Some((target, end)) = self.run.take() {
            booked[target.0] += self.loads[target.0].bytes - end;
        }
        let slots = (0..ids.len()).map(|slot| (slot + self.rotation) % ids.len());
        let target = Target(
            slots.filter(|slot| !self.is_full(Target(*slot))).min_by_key(|slot| booked[*slot])?,
        );
        let used = self.loads[target.0].bytes;
        let length = self.run_bytes.min(self.quota - used);
        booked[target.0] += length;
        self.run = Some((target, used + length));
        Some(target)
    }

    /// Counts a log against a shard, and returns the shard's id.
    #[inline]
    pub(crate) fn take(&mut self, target: Target, size: usize) -> ShardId {
        self.loads[target.0] += Load { rows: 1, bytes: size as u64 };
        self.ids[target.0]
    }

    #[inline]
    pub(crate) fn is_full(&self, target: Target) -> bool {
        self.loads[target.0].bytes >= self.quota
    }

    /// What each shard took.
    pub(crate) fn finish(self) -> BTreeMap<ShardId, Load> {
        let (ids, booked) = &mut *self.bookings.0.lock().unwrap();
        if let Some((target, end)) = self.run.filter(|_| *ids == self.ids) {
            booked[target.0] = (booked[target.0] + self.loads[target.0].bytes).saturating_sub(end);
        }
        self.ids.iter().copied().zip(self.loads).filter(|(_, load)| load.rows > 0).collect()
    }
}
