//! What is done as a store's disk, or its stated capacity, fills up.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, timeout};

use super::Maintained;
use crate::logstore::state::{EventKind, Hold, Policy, Refusal, Retention, State, age};
use crate::logstore::{Commit, Logstore, LogstoreConfig};
use crate::{Error, Result, Size};

/// The policy acts from this many percent full, and retention is given back below the second.
const HIGH: u64 = 75;
const LOW: u64 = 60;
/// How long the expand command may take, and so how long other processes leave it to one.
const COMMAND_LIMIT: Duration = Duration::from_secs(600);
/// The first and the longest wait after the command has failed.
const RETRY: [Duration; 2] = [Duration::from_secs(30), Duration::from_secs(3600)];

/// What a store's own bytes are measured against.
#[derive(Clone, Copy, Debug)]
struct Gauge {
    /// What else is on the disk, and stays there.
    others: u64,
    disk_size: u64,
}

impl Gauge {
    fn total(self, state: &State) -> u64 {
        state.space.capacity().unwrap_or(self.disk_size.max(state.space.expanded))
    }

    fn reaches(self, percent: u64, held: u64, state: &State) -> bool {
        u128::from(held + self.others) * 100 >= u128::from(self.total(state)) * u128::from(percent)
    }

    /// Cuts retention by tenths until what it keeps is under the mark, or gives it all back.
    fn shrink(self, state: &mut State) {
        let Policy::Shrink { floor } = state.space.limits.policy else { return };
        let held = state.held_bytes();
        if !self.reaches(LOW, held, state) {
            let from = state.space.retention();
            Arc::make_mut(&mut state.space).cut = Retention::Forever;
            let to = state.space.retention();
            if to != from {
                state.record(EventKind::RetentionRestored { from, to });
            }
            return;
        }
        let Some((_, first)) = state.segments.get_min() else { return };
        let reach = age(first.oldest, state.head.time);
        loop {
            let from = state.space.retention();
            let expiring: u64 = state.expired(from).map(|segment| segment.size).sum();
            if from <= floor || !self.reaches(HIGH, held - expiring, state) {
                return;
            }
            let seconds = from.duration().unwrap_or(reach).as_secs() * 9 / 10;
            let to = Retention::For(Duration::from_secs(seconds)).max(floor);
            Arc::make_mut(&mut state.space).cut = to;
            state.record(EventKind::RetentionCut { from, to });
        }
    }

    /// The capacity in force and the one to raise it to, if that is due.
    fn expansion(self, state: &State) -> Option<(u64, u64)> {
        let Policy::Expand { max, step } = state.space.limits.policy else { return None };
        let from = self.total(state);
        let more = from.div_ceil(10).checked_next_multiple_of(step)?;
        (from < max && self.reaches(HIGH, state.held_bytes(), state))
            .then(|| (from, from.saturating_add(more).min(max)))
    }
}

/// How full a store is.
#[cfg(feature = "server")]
#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub used: u64,
    pub capacity: u64,
    /// `None` unless the store has a capacity or a policy.
    pub watermark: Option<u64>,
}

#[cfg(feature = "server")]
impl Logstore {
    /// Against its capacity, or else its whole disk, on which replaced files count until they go.
    pub(crate) fn usage(&self, state: &State) -> Option<Usage> {
        let (used, capacity) = match state.space.capacity() {
            Some(capacity) => (state.held_bytes(), capacity),
            None => {
                let disk = self.shared.disk()?;
                (disk.used, disk.size())
            }
        };
        let is_watched =
            state.space.capacity().is_some() || state.space.limits.policy != Policy::Off;
        Some(Usage { used, capacity, watermark: is_watched.then_some(capacity / 100 * HIGH) })
    }
}

pub(super) struct Watcher<'a> {
    store: &'a Logstore,
    /// The expand command, which may be empty. `None` if this process has no say in expanding.
    command: Option<&'a [String]>,
    /// When the command last failed, and how long it is left alone.
    failed: Option<(Instant, Duration)>,
}

impl<'a> Watcher<'a> {
    pub(super) fn new(store: &'a Logstore, config: Option<&'a LogstoreConfig>) -> Self {
        let expands =
            config.filter(|config| matches!(config.limits().policy, Policy::Expand { .. }));
        Self { store, command: expands.map(|config| &config.expand_command[..]), failed: None }
    }

    /// Applies the store's policy.
    pub(super) async fn adjust(&mut self, done: &mut Maintained) -> Result<()> {
        while let Some(gauge) = self.gauge().await? {
            if self.store.commit_if_due(move |state| gauge.shrink(state)).await? {
                return self.store.expire_logs(done).await;
            }
            if !self.expand(gauge).await? {
                break;
            }
        }
        Ok(())
    }

    /// Records that imports have paused for lack of room, or that there is room again.
    pub(super) async fn note_pause(&self) -> Result<()> {
        let waiting = matches!(self.store.activity().hold, Some(Hold::Capacity | Hold::DiskFull));
        if !waiting && !self.store.state().space.paused {
            return Ok(());
        }
        let disk_full = self.store.shared.disk().is_some_and(|disk| disk.room() == 0);
        let note = move |state: &mut State| {
            let capacity = state.space.capacity().filter(|_| state.is_at_capacity());
            let full = disk_full || capacity.is_some();
            if full != state.space.paused && (waiting || !full) {
                Arc::make_mut(&mut state.space).paused = full;
                state.record(if full {
                    EventKind::Paused { capacity }
                } else {
                    EventKind::Resumed
                });
            }
        };
        self.store.commit_if_due(note).await.map(drop)
    }

    async fn gauge(&self) -> Result<Option<Gauge>> {
        let state = self.store.state();
        if state.space.limits.policy == Policy::Off {
            return Ok(None);
        }
        let Some(disk) = self.store.shared.disk().filter(|_| state.space.capacity().is_none())
        else {
            return Ok(state.space.capacity().map(|_| Gauge { others: 0, disk_size: 0 }));
        };
        let held = state.held_bytes();
        let gauge = Gauge { others: disk.used.saturating_sub(held), disk_size: disk.size() };
        if !gauge.reaches(LOW, held, &state)
            || matches!(state.space.limits.policy, Policy::Expand { .. })
        {
            return Ok(Some(gauge));
        }
        // Files that wait out their grace are as good as gone: cutting further would not hurry them.
        let state = self.store.refresh().await?;
        let ours = self.store.segment_bytes_on_disk(&state).await? + state.rejects.bytes;
        Ok(Some(Gauge { others: disk.used.saturating_sub(ours), ..gauge }))
    }

    /// Takes one step of the expand policy, and says whether it did.
    async fn expand(&mut self, gauge: Gauge) -> Result<bool> {
        let resting = self.failed.is_some_and(|(at, rest)| at.elapsed() < rest);
        let due = self.command.zip(gauge.expansion(&self.store.state())).filter(|_| !resting);
        let Some((command, (from, to))) = due else { return Ok(false) };
        let claim = move |state: &mut State| {
            let now = state.head.time;
            let taken = state.space.expanding.is_some_and(|at| age(at, now) < COMMAND_LIMIT);
            if taken || gauge.expansion(state) != Some((from, to)) {
                return Err(Refusal::Stale("another process is expanding".into()));
            }
            Arc::make_mut(&mut state.space).expanding = Some(now);
            Ok(())
        };
        if !matches!(self.store.commit(claim).await?, Commit::Won(_)) {
            return Ok(false);
        }
        let failure = run(command, self.store.name(), from, to).await.err();
        let reported = failure.clone();
        let finish = move |state: &mut State| {
            let space = Arc::make_mut(&mut state.space);
            space.expanding = None;
            match reported.clone() {
                Some(cause) => state.record(EventKind::ExpandFailed { to, cause }),
                None if space.expanded >= to => {}
                None => {
                    space.expanded = to;
                    state.record(EventKind::Expanded { from, to });
                }
            }
            Ok(())
        };
        while !matches!(self.store.commit_aloud(finish.clone()).await?, Commit::Won(_)) {}
        let rest = self.failed.take().map_or(RETRY[0], |(_, rest)| (rest * 2).min(RETRY[1]));
        let Some(cause) = failure else { return Ok(true) };
        self.failed = Some((Instant::now(), rest));
        Err(Error::failed(format!("expand_command {cause}, so capacity stays at {}", Size(from)))
            .about(self.store.name()))
    }
}

/// Runs the expand command. It is never killed: that could leave a volume half resized.
async fn run(command: &[String], store: &str, from: u64, to: u64) -> Result<(), String> {
    let Some((program, arguments)) = command.split_first() else { return Ok(()) };
    let status = tokio::process::Command::new(program)
        .args(arguments)
        .env("KIMPORT_STORE", store)
        .env("KIMPORT_OLD_CAPACITY", from.to_string())
        .env("KIMPORT_NEW_CAPACITY", to.to_string())
        .stdin(Stdio::null())
        .stdout(std::io::stderr())
        .status();
    match timeout(COMMAND_LIMIT, status).await {
        Ok(Ok(status)) if status.success() => Ok(()),
        Ok(Ok(status)) => Err(format!("ended with {status}")),
        Ok(Err(error)) => Err(format!("could not be started: {error}")),
        Err(_) => Err(format!("did not end within {} minutes", COMMAND_LIMIT.as_secs() / 60)),
    }
}
