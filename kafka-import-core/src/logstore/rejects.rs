//! The messages that a store keeps aside.

use std::collections::HashSet;

use super::Logstore;
use super::state::{RejectEntry, RejectFile, State};
use crate::Result;

impl Logstore {
    /// The newest state and its live reject files, oldest first. To withdraw one, pass that
    /// state's `rejects.withdrawn` to [`State::withdraw_rejects`].
    pub(crate) async fn state_with_rejects(&self) -> Result<(State, Vec<RejectFile>)> {
        let read = |state: State| async move {
            let (mut files, mut withdrawn) = (Vec::new(), HashSet::new());
            for entry in state.rejects.files.read(self.objects()).await? {
                match entry {
                    RejectEntry::Added(file) => files.push(file),
                    RejectEntry::Withdrawn(path) => drop(withdrawn.insert(path)),
                }
            }
            files.retain(|file| !withdrawn.contains(&file.path));
            Ok((state, files))
        };
        self.with_side_files(read).await
    }
}
