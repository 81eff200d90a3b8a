//! Splitting and merging shards, by hand and when their rate holds an import back.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use crate::logstore::config::MAX_SHARDS;
use crate::logstore::route::Tally;
use crate::logstore::state::{EventKind, Hold, Refusal, Shard, State};
use crate::logstore::{Commit, Logstore};
use crate::{Error, Result, ShardId, clock};

/// Throttling is judged from this many looks, this far apart.
const LOOKS: u32 = 20;
const BETWEEN_LOOKS: Duration = Duration::from_millis(100);

impl Logstore {
    /// Splits a shard in the middle of its hash range, and returns the two new shards. The shard
    /// turns read-only and keeps its logs. Safe while imports run.
    pub async fn split_shard(&self, shard: ShardId) -> Result<[ShardId; 2]> {
        let children = self.reshard(&[shard], move |state| state.split(shard, false)).await?;
        Ok([children, children + 1])
    }

    /// Merges two shards whose hash ranges touch, and returns the new shard. The two turn
    /// read-only and keep their logs. Safe while imports run.
    pub async fn merge_shards(&self, one: ShardId, other: ShardId) -> Result<ShardId> {
        self.reshard(&[one, other], move |state| state.merge(one, other)).await
    }

    /// Commits `change`, and returns the first child of `parents`.
    async fn reshard(
        &self,
        parents: &[ShardId],
        change: impl Fn(&mut State) -> Result<()> + Copy + Send + 'static,
    ) -> Result<ShardId> {
        let is_child = |shard: &Shard| {
            shard.parents.len() == parents.len()
                && parents.iter().all(|id| shard.parents.contains(id))
        };
        self.refresh().await?;
        loop {
            // An unknown outcome shows in the state, too.
            self.commit(move |state| Ok(change(state)?)).await?;
            if let Some(child) = self.state().shards.0.iter().position(is_child) {
                return Ok(child as ShardId);
            }
        }
    }
}

impl State {
    fn split(&mut self, id: ShardId, automatic: bool) -> Result<()> {
        if self.shards.writable().count() >= MAX_SHARDS as usize {
            return Err(Error::failed(format!(
                "a store has at most {MAX_SHARDS} writable shards; merge some first"
            )));
        }
        let (first, last) = self.close_shard(id)?;
        if first == last {
            return Err(Error::failed(format!(
                "shard {id} takes a single hash, so it cannot be split"
            )));
        }
        let middle = first.midpoint(last);
        let children =
            [(first, middle), (middle + 1, last)].map(|range| self.open_shard(range, vec![id]));
        self.record(EventKind::Split { shard: id, children, automatic });
        Ok(())
    }

    fn merge(&mut self, one: ShardId, other: ShardId) -> Result<()> {
        if one == other {
            return Err(Error::config(format!(
                "cannot merge shard {one} with itself; name two shards"
            )));
        }
        let mut both = [(self.close_shard(one)?, one), (self.close_shard(other)?, other)];
        both.sort_unstable();
        let [((first, end), low), ((start, last), high)] = both;
        if end + 1 != start {
            let next = self
                .shards
                .writable()
                .find(|(_, shard)| shard.first == end + 1)
                .map_or(high, |(id, _)| id);
            return Err(Error::failed(format!(
                "the hash ranges of shards {low} and {high} do not touch; the one after shard {low} is shard {next}"
            )));
        }
        let child = self.open_shard((first, last), vec![low, high]);
        self.record(EventKind::Merged { shards: [low, high], child });
        Ok(())
    }

    /// Makes a shard read-only, and returns its range.
    fn close_shard(&mut self, id: ShardId) -> Result<(u128, u128)> {
        let problem = match Arc::make_mut(&mut self.shards).0.get_mut(id as usize) {
            None => format!("there is no shard {id}"),
            Some(shard) if !shard.writable => {
                format!("shard {id} is read-only, as it has been split or merged")
            }
            Some(shard) => {
                shard.writable = false;
                return Ok((shard.first, shard.last));
            }
        };
        Err(Error::failed(format!("{problem}; `kimport shards list` shows the writable ones")))
    }

    fn open_shard(&mut self, (first, last): (u128, u128), parents: Vec<ShardId>) -> ShardId {
        let shards = &mut Arc::make_mut(&mut self.shards).0;
        shards.push(Shard { first, last, writable: true, parents });
        shards.len() as ShardId - 1
    }

    /// The writable shards that cannot take a segment now.
    fn blocked_shards(&self) -> Vec<ShardId> {
        let quota = self.settings.shard_quota().unwrap_or(u64::MAX);
        let debts = self.buckets.drained(&self.settings, clock::now()).debts.into_iter();
        debts.filter(|(_, debt)| *debt > quota).map(|(id, _)| id).collect()
    }

    /// How many more shards automatic splitting may add.
    fn shards_to_spare(&self) -> usize {
        (self.settings.max_shards as usize).saturating_sub(self.shards.writable().count())
    }
}

/// Splits the shards whose rate keeps this process's commits waiting.
pub(super) struct Splitter<'a> {
    store: &'a Logstore,
}

impl<'a> Splitter<'a> {
    pub(super) fn new(store: &'a Logstore) -> Self {
        Self { store }
    }

    /// Waits for throttling to begin, watches it for a moment, and splits if it lasts.
    pub(super) async fn pass(&mut self) -> Result<()> {
        let store = self.store;
        let throttled =
            |state: &State| state.shards_to_spare() > 0 && !state.blocked_shards().is_empty();
        let Ok(shards) = store
            .shared
            .state
            .subscribe()
            .wait_for(throttled)
            .await
            .map(|state| state.shards.clone())
        else {
            return Ok(());
        };
        let (mut held, mut blocked) = (0, BTreeSet::new());
        for _ in 0..LOOKS {
            sleep(BETWEEN_LOOKS).await;
            if store.activity().hold == Some(Hold::ShardRate) {
                held += 1;
                blocked.extend(store.state().blocked_shards());
            }
        }
        let chosen = choose(&store.shared.bookings.tallies(&shards), &blocked);
        if held * 2 < LOOKS || chosen.is_empty() {
            return Ok(());
        }
        let split = move |state: &mut State| {
            if state.shards != shards {
                return Err(Refusal::Stale("the shards have changed".into()));
            }
            let spare = state.shards_to_spare();
            Ok(chosen.iter().take(spare).try_for_each(|id| state.split(*id, true))?)
        };
        let before = store.state().shards.writable().count();
        if let Commit::Won(state) = store.commit(split).await? {
            let after = state.shards.writable().count();
            tracing::info!(
                "{}: split {before} shards into {after}, as shard_rate held the import back",
                store.name()
            );
        }
        Ok(())
    }
}

/// The shards worth splitting, busiest first. Each round makes the segments in flight stale, so it
/// also takes those that would be the limit next. Splitting cannot spread a single key.
fn choose(tallies: &BTreeMap<ShardId, Tally>, blocked: &BTreeSet<ShardId>) -> Vec<ShardId> {
    let mut spreadable: Vec<_> = tallies.iter().filter(|(_, tally)| !tally.is_one_key()).collect();
    let limits = spreadable.iter().filter(|(id, _)| blocked.contains(id));
    let Some(least) = limits.map(|(_, tally)| tally.bytes).min() else { return Vec::new() };
    spreadable.retain(|(_, tally)| tally.bytes * 2 > least);
    spreadable.sort_by_key(|(id, tally)| (!blocked.contains(id), Reverse(tally.bytes)));
    spreadable.into_iter().map(|(id, _)| *id).collect()
}
