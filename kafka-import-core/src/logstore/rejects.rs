//! The messages that a store keeps aside.

use std::collections::HashSet;

use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};

use super::Logstore;
use super::segment::{Reject, read_rejects};
use super::state::{RejectEntry, RejectFile, State};
use crate::{Error, Result};

impl Logstore {
    /// The rejects that have been neither retried nor removed by retention, oldest first.
    pub fn rejects(&self) -> BoxStream<'_, Result<Reject>> {
        let files = stream::once(self.state_with_rejects())
            .map_ok(|(_, files)| stream::iter(files).map(Ok));
        let read = move |file: RejectFile| async move { self.rejects_in(&file).await };
        let rejects = files.try_flatten().and_then(read);
        rejects.map_ok(|rejects| stream::iter(rejects).map(Ok)).try_flatten().boxed()
    }

    /// The rejects of one file; none if it has been withdrawn and deleted since it was listed.
    pub(crate) async fn rejects_in(&self, file: &RejectFile) -> Result<Vec<Reject>> {
        let read = async {
            let Some(bytes) = self.read_reject_file(file).await? else { return Ok(Vec::new()) };
            tokio::task::spawn_blocking(|| read_rejects(bytes)).await.map_err(Error::damaged)?
        };
        read.await.map_err(|error| error.about(&file.path).about(self.name()))
    }

    pub(super) async fn read_reject_file(&self, file: &RejectFile) -> Result<Option<Bytes>> {
        match self.read_checked(&file.path, file.size, file.hash).await {
            Err(_) if !self.state_with_rejects().await?.1.contains(file) => Ok(None),
            read => read.map(Some),
        }
    }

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
