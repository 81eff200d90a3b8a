//! Reads and writes the files under `_delta_log`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{ObjectStore, ObjectStoreExt, PutMode, PutPayload};
use serde::{Deserialize, Serialize};

use super::{Knock, checkpoint, transition};
use crate::logstore::state::State;
use crate::{Error, Result};

const FOLDER: &str = "_delta_log";
const HINT: &str = "_delta_log/_last_checkpoint";

#[derive(Clone, Debug)]
pub(crate) struct Log {
    pub objects: Arc<dyn ObjectStore>,
    /// The store's folder, if it is on local disk.
    pub folder: Option<PathBuf>,
}

#[derive(Serialize, Deserialize)]
struct Hint {
    version: u64,
    size: usize,
}

/// What a listing of the log shows.
#[derive(Default)]
struct Listing {
    last_commit: Option<u64>,
    /// The newest checkpoint that has all its parts, and their names.
    checkpoint: Option<(u64, Vec<String>)>,
}

impl Listing {
    fn of(names: &[String]) -> Self {
        let mut listing = Self::default();
        let mut checkpoints = BTreeMap::<(u64, usize), Vec<String>>::new();
        for name in names {
            let Some(version) = Log::version_of(name) else { continue };
            let parts = match name.split('.').collect::<Vec<_>>()[1..] {
                ["json"] => {
                    listing.last_commit = listing.last_commit.max(Some(version));
                    continue;
                }
                ["checkpoint", "parquet"] => 1,
                ["checkpoint", _, parts, "parquet"] => parts.parse().unwrap_or(0),
                _ => continue,
            };
            checkpoints.entry((version, parts)).or_default().push(name.clone());
        }
        let whole = checkpoints.into_iter().rfind(|((_, parts), names)| *parts == names.len());
        listing.checkpoint = whole.map(|((version, _), names)| (version, names));
        listing
    }

    /// Trimming deletes only what a checkpoint covers. So unless there is one at or after
    /// `version`, a commit seen at that number is the first that was ever there.
    fn may_have_trimmed(&self, version: u64) -> bool {
        self.checkpoint.as_ref().is_some_and(|(checkpoint, _)| *checkpoint >= version)
    }
}

impl Log {
    pub(crate) const FOLDER: &str = FOLDER;

    /// The version that a file in the log's folder belongs to.
    pub(crate) fn version_of(name: &str) -> Option<u64> {
        let digits = name.split_once('.')?.0;
        (digits.len() == 20).then(|| digits.parse::<i64>().ok()?.try_into().ok())?
    }

    fn commit_path(version: u64) -> Path {
        format!("{FOLDER}/{version:020}.json").into()
    }

    /// Whether there is a commit with this number. No listing is made, so it proves nothing.
    pub(crate) async fn has(&self, version: u64) -> Result<bool> {
        Ok(self.get(&Self::commit_path(version)).await?.is_some())
    }

    /// Creates the commit that follows `state`. If this call is known to have made it part of the
    /// log, returns the knocks that it found; otherwise the log must be read to find out.
    pub(crate) async fn commit(&self, state: &State, file: Bytes) -> Result<Option<Vec<Knock>>> {
        let version = state.commits;
        if !self.create(&Self::commit_path(version), file.into()).await? {
            return Ok(None);
        }
        let names = self.names_from(version.saturating_sub(1)).await?;
        if Listing::of(&names).may_have_trimmed(version) {
            return Ok(None);
        }
        if version > 0 && !names.iter().any(|name| Self::version_of(name) == Some(version - 1)) {
            return Err(missing(version - 1));
        }
        Ok(Some(names.iter().filter_map(|name| Knock::parse(name)).collect()))
    }

    /// False if the file was already there.
    pub(crate) async fn create(&self, path: &Path, file: PutPayload) -> Result<bool> {
        use object_store::Error::{AlreadyExists, Precondition};
        match self.objects.put_opts(path, file, PutMode::Create.into()).await {
            Ok(_) => Ok(true),
            Err(AlreadyExists { .. } | Precondition { .. }) => Ok(false),
            Err(error) => Err(error.into()),
        }
    }

    /// The newest state, built on `known`.
    pub(crate) async fn catch_up(&self, known: &State) -> Result<State> {
        let from = match known.commits.checked_sub(1) {
            Some(version) => version,
            None => self.hint().await?,
        };
        let mut listing = Listing::of(&self.names_from(from).await?);
        if known.commits == 0 && from > 0 && listing.checkpoint.is_none() {
            listing = Listing::of(&self.names_from(0).await?);
        }
        loop {
            let first_slot = listing
                .checkpoint
                .as_ref()
                .map_or(0, |(version, _)| version + 1)
                .max(known.commits);
            let state = self.read(known, &listing).await;
            if listing.last_commit < Some(first_slot) && state.is_ok() {
                return state;
            }
            // What was read, or found missing, counts only if no trimming could have reached it.
            listing = Listing::of(&self.names_from(first_slot.saturating_sub(1)).await?);
            if !listing.may_have_trimmed(first_slot) {
                return state;
            }
        }
    }

    async fn read(&self, known: &State, listing: &Listing) -> Result<State> {
        let mut state = match &listing.checkpoint {
            Some((version, names)) if *version >= known.commits => {
                self.read_checkpoint(*version, names).await?
            }
            _ => known.clone(),
        };
        state.checkpoint =
            listing.checkpoint.as_ref().map(|(version, _)| *version).max(known.checkpoint);
        let versions = state.commits..listing.last_commit.map_or(0, |last| last + 1);
        let mut files = stream::iter(versions)
            .map(|version| async move {
                Ok::<_, Error>((version, self.get(&Self::commit_path(version)).await?))
            })
            .buffered(16);
        while let Some((version, file)) = files.try_next().await? {
            transition::apply(&mut state, version, &file.ok_or_else(|| missing(version))?)
                .map_err(|error| error.about(Self::commit_path(version)))?;
        }
        if known.commits == 0 {
            transition::check_cursors(&state)?;
        } else if state.table.id != known.table.id {
            return Err(Error::failed("the store was replaced by another while it was open"));
        }
        Ok(state)
    }

    async fn read_checkpoint(&self, version: u64, names: &[String]) -> Result<State> {
        let mut parts = Vec::new();
        for name in names {
            parts.push(self.objects.get(&format!("{FOLDER}/{name}").into()).await?.bytes().await?);
        }
        let state = tokio::task::spawn_blocking(move || {
            let mut state = State::default();
            transition::apply(&mut state, version, &checkpoint::decode(parts)?).map(|()| state)
        });
        // The Parquet reader panics on some damaged files.
        let state = state.await.unwrap_or_else(|panic| Err(Error::damaged(panic)));
        state.map_err(|error| error.about(format_args!("{FOLDER}/{}", names[0])))
    }

    /// Writes a checkpoint of `state`, which must be one that the log has confirmed.
    pub(crate) async fn write_checkpoint(&self, state: State) -> Result<()> {
        let version = state.commits - 1;
        let encoded = tokio::task::spawn_blocking(move || {
            let actions = transition::diff(&State::default(), &state);
            checkpoint::encode(&actions).map(|file| (file, actions.len()))
        });
        let (file, size) = encoded.await.map_err(Error::failed)??;
        if self
            .create(&format!("{FOLDER}/{version:020}.checkpoint.parquet").into(), file.into())
            .await?
        {
            let hint = serde_json::to_vec(&Hint { version, size }).expect("a hint is plain data");
            self.objects.put(&HINT.into(), hint.into()).await?;
        }
        Ok(())
    }

    /// Where listing may start. The hint can be missing, old or damaged without harm.
    async fn hint(&self) -> Result<u64> {
        let file = self.get(&HINT.into()).await?.unwrap_or_default();
        Ok(serde_json::from_slice(&file).map_or(0, |hint: Hint| hint.version))
    }

    async fn get(&self, path: &Path) -> Result<Option<Bytes>> {
        match self.objects.get(path).await {
            Ok(file) => Ok(Some(file.bytes().await?)),
            Err(object_store::Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(error.into()),
        }
    }

    /// The names of the log's files from `version` on.
    async fn names_from(&self, version: u64) -> Result<Vec<String>> {
        let after = format!("{version:020}");
        let Some(folder) = self.folder.as_ref().map(|folder| folder.join(FOLDER)) else {
            let files = self
                .objects
                .list_with_offset(Some(&FOLDER.into()), &format!("{FOLDER}/{after}").into());
            return Ok(files
                .map_ok(|file| file.location.filename().unwrap_or_default().into())
                .try_collect()
                .await?);
        };
        // This runs on every commit, and object_store builds a URL for each name that it skips.
        let names = tokio::task::spawn_blocking(move || {
            let names = std::fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
            names
                .filter(|name| !name.as_ref().is_ok_and(|name| *name < after))
                .collect::<std::io::Result<_>>()
        });
        match names.await.map_err(Error::failed)? {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            names => Ok(names.map_err(|error| object_store::Error::Generic {
                store: FOLDER,
                source: error.into(),
            })?),
        }
    }
}

fn missing(version: u64) -> Error {
    Error::damaged(format!("{} is missing; restore it from a backup", Log::commit_path(version)))
}
