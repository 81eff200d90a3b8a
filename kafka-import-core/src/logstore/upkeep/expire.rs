//! Retention: removes the oldest logs and rejects from the table. Clean-up deletes their files.

use std::sync::Arc;

use super::Maintained;
use crate::logstore::state::{Ledger, Refusal, RejectEntry, Rejects, Retention, State};
use crate::logstore::{Commit, Logstore};
use crate::{Result, clock};

/// The most segments that one commit removes.
const BATCH: usize = 1000;

impl Logstore {
    /// Sets the retention, even to a shorter one that the store once had, which a configuration
    /// cannot do. It holds until a process starts with another one.
    pub async fn set_retention(&self, retention: Retention) -> Result<()> {
        retention.check().map_err(|error| error.about("retention"))?;
        let set = move |state: &mut State| {
            state.set_retention(retention);
            Ok(())
        };
        while !matches!(self.commit_aloud(set).await?, Commit::Won(_)) {}
        Ok(())
    }

    pub(super) async fn expire_logs(&self, done: &mut Maintained) -> Result<()> {
        let expire = |state: &mut State| {
            let expired: Vec<_> =
                state.expired(state.space.retention()).take(BATCH).cloned().collect();
            expired.iter().for_each(|segment| state.remove_segment(segment));
        };
        let before = self.state().first_cursor();
        while self.commit_if_due(expire).await? {}
        done.logs_expired += self.state().first_cursor() - before;
        Ok(())
    }

    /// Writes the list of reject files anew, without those that have expired or were withdrawn.
    pub(super) async fn expire_rejects(&self, done: &mut Maintained) -> Result<()> {
        let is_due = |state: &State| {
            state
                .rejects
                .oldest
                .is_some_and(|oldest| state.space.retention().has_expired(oldest, clock::now()))
        };
        while is_due(&self.state()) {
            let (seen, files) = self.state_with_rejects().await?;
            let (retention, now, count) = (seen.space.retention(), clock::now(), files.len());
            let kept: Vec<_> =
                files.into_iter().filter(|file| !retention.has_expired(file.time, now)).collect();
            let expired = count - kept.len();
            let mut fresh = Rejects {
                withdrawn: seen.rejects.withdrawn + expired as u64,
                ..Rejects::default()
            };
            kept.into_iter().for_each(|file| fresh.add(file));
            fresh.files = Ledger::paged(fresh.files.recent, self.objects(), seen.commits)
                .await
                .map_err(|error| error.about(self.name()))?;
            let outcome = self.commit(move |state| replace_rejects(state, &seen, fresh.clone()));
            if let Commit::Won(_) = outcome.await? {
                done.reject_files_expired += expired;
                break;
            }
        }
        Ok(())
    }
}

/// Puts `fresh` in place of the list as `seen`, and keeps the files that have been added since.
fn replace_rejects(state: &mut State, seen: &State, mut fresh: Rejects) -> Result<(), Refusal> {
    let (old, new) = (&seen.rejects, &state.rejects);
    let same = (old.withdrawn, &old.files.pages, seen.space.retention())
        == (new.withdrawn, &new.files.pages, state.space.retention());
    let Some(added) = new.files.recent.strip_prefix(&old.files.recent[..]).filter(|_| same) else {
        return Err(Refusal::Stale("the list of rejects has changed".into()));
    };
    fresh.files.pages.iter().try_for_each(|page| state.check_upload(&page.path))?;
    for entry in added {
        if let RejectEntry::Added(file) = entry {
            fresh.add(file.clone());
        }
    }
    state.rejects = Arc::new(fresh);
    Ok(())
}
