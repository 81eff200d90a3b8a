//! Deletes the files that nothing refers to any more, and trims the log.
//!
//! Clocks only choose the moment. A file is safe to delete because the log says that it is not
//! live and, by its cut-off, never can be.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use jiff::Timestamp;
use tokio::time::timeout;

use super::Maintained;
use super::listing::{File, is_day};
use crate::logstore::Logstore;
use crate::logstore::delta::{Entry, Knock, Log};
use crate::logstore::state::{State, age, upload_version};
use crate::{Result, clock};

/// On a full disk the cut-off cannot be committed, and must not keep the next pass from freeing some.
const CUTOFF_LIMIT: Duration = Duration::from_secs(60);

/// The uploads that one state does not refer to.
struct Garbage {
    /// Those whose grace is over, each with the version in its name.
    due: Vec<(u64, File)>,
    /// The lowest version among the young ones, which may be on their way to a commit.
    in_flight: u64,
}

impl Garbage {
    fn find(files: &[File], state: &State, rejects: &HashSet<String>, now: Timestamp) -> Self {
        let pages = state.events.pages.iter().chain(&state.rejects.files.pages);
        let live: HashSet<&str> = (state.segments.values().map(|segment| &segment.path))
            .chain(pages.map(|page| &page.path))
            .chain(rejects)
            .map(String::as_str)
            .chain(state.receipt_files().map(|(path, ..)| path))
            .collect();
        let grace = state.space.grace();
        // An upload may wait for its shard's rate, whatever the grace.
        let patience = grace.max(state.settings.flush_interval() * 10);
        let mut garbage = Self { due: Vec::new(), in_flight: u64::MAX };
        for file in files.iter().filter(|file| !live.contains(file.path.as_str())) {
            let Some(version) =
                our_version(file.target().0).filter(|version| *version <= state.commits)
            else {
                continue;
            };
            match state.removed.get(&file.path) {
                Some(removed) if age(*removed, now) <= grace => {}
                None if age(file.written, now) <= patience => {
                    if version >= state.head.cutoff && !file.path.starts_with("_kimport") {
                        garbage.in_flight = garbage.in_flight.min(version);
                    }
                }
                _ => garbage.due.push((version, file.clone())),
            }
        }
        garbage
    }

    /// The lowest cut-off that frees as much as can be, without undoing an upload in flight.
    fn cutoff(&self) -> u64 {
        let freed = self.due.iter().map(|(version, _)| version + 1);
        freed.filter(|cutoff| *cutoff <= self.in_flight).max().unwrap_or(0)
    }
}

/// The version in the path of an upload, if kimport gave it that very path.
fn our_version(path: &str) -> Option<u64> {
    let (name, extension) = match path.split('/').collect::<Vec<_>>()[..] {
        ["data", day, name] if is_day(day) => (name, "parquet"),
        ["_rejects", name] => (name, "parquet"),
        ["_kimport", name] if name.ends_with(".keys") => (name, "keys"),
        ["_kimport", name] => (name, "json"),
        _ => return None,
    };
    let (stem, found) = name.split_once('.')?;
    let id = stem.split_once('-')?.1;
    upload_version(path).filter(|_| found == extension && id.len() == 32)
}

/// The files of the log that nobody needs: what precedes the newest checkpoint older than the grace.
fn outdated(log: Vec<File>, state: &State, now: Timestamp) -> Vec<File> {
    let is_old = |file: &File| age(file.written, now) > state.space.grace();
    let name = |path: &'_ str| path.strip_prefix("_delta_log/").unwrap_or_default().to_owned();
    let checkpoints = log.iter().filter(|file| is_old(file)).filter_map(|file| {
        Entry::parse(&name(&file.path)).filter(|(_, entry)| *entry == Entry::Checkpoint)
    });
    let checkpoints = checkpoints.map(|(version, _)| version);
    let kept = checkpoints.filter(|version| *version < state.commits).max().unwrap_or(0);
    let is_outdated = |file: &File| {
        let (target, staged) = file.target();
        match Entry::parse(&name(target)) {
            // The name of a half-written file is reused, so it goes only when its slot is taken.
            Some((version, Entry::Commit)) if staged && is_old(file) => version < state.commits,
            Some((version, Entry::Compacted)) => kept > 0 && version <= kept,
            Some((version, _)) => version < kept,
            None => {
                is_old(file)
                    && (staged && name(target) == "_last_checkpoint"
                        || Knock::parse(&name(target)).is_some())
            }
        }
    };
    let mut outdated: Vec<_> = log.iter().filter(|file| is_outdated(file)).cloned().collect();
    // Oldest first, so that an interrupted pass leaves no hole.
    outdated.sort_by(|a, b| a.path.cmp(&b.path));
    outdated
}

impl Logstore {
    pub(super) async fn clean(&self, done: &mut Maintained) -> Result<()> {
        let uploads =
            try_join_all(["data", "_rejects", "_kimport"].map(|folder| self.list(folder)));
        let (log, uploads) = tokio::try_join!(self.list(Log::FOLDER), uploads)?;
        let mut files: Vec<_> = uploads.into_iter().flatten().collect();
        let state = self.shared.refresh(true).await.map_err(|error| error.about(self.name()))?;
        let mut log = outdated(log, &state, clock::now());
        let is_stale_probe = |file: &File| {
            file.target() == ("_kimport/probe", true)
                && age(file.written, clock::now()) > state.space.grace()
        };
        log.extend(files.extract_if(.., |file| is_stale_probe(file)));
        self.delete(&log).await?;
        done.log_files_deleted += log.len();

        let cutoff = self.sweep(&mut files, done).await?;
        let raise = move |state: &mut State| {
            Arc::make_mut(&mut state.head).cutoff = state.head.cutoff.max(cutoff);
        };
        if timeout(CUTOFF_LIMIT, self.commit_if_due(raise)).await.unwrap_or(Ok(false))? {
            self.sweep(&mut files, done).await?;
        }
        Ok(())
    }

    /// Deletes those of `files` that the stored cut-off allows, and returns the one that the rest need.
    async fn sweep(&self, files: &mut Vec<File>, done: &mut Maintained) -> Result<u64> {
        let (state, rejects) = self.state_with_rejects().await?;
        let rejects = rejects.into_iter().map(|file| file.path).collect();
        let garbage = Garbage::find(files, &state, &rejects, clock::now());
        let cutoff = garbage.cutoff();
        let due = garbage.due.into_iter().filter(|(version, _)| *version < state.head.cutoff);
        let due: Vec<_> = due.map(|(_, file)| file).collect();
        self.delete(&due).await?;
        done.files_deleted += due.len();
        done.bytes_deleted += due.iter().map(|file| file.size).sum::<u64>();
        let deleted: HashSet<_> = due.iter().map(|file| &file.path).collect();
        files.retain(|file| !deleted.contains(&file.path));
        Ok(cutoff)
    }
}
