//! The settings of one logstore.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Deserializer};

use super::location::Location;
use crate::{Error, Rate, Result, Secret, Size, units};

/// The most writable shards a store can have.
pub(crate) const MAX_SHARDS: u32 = 1024;

/// Where a logstore is and how it takes logs: a `[logstores.NAME]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LogstoreConfig {
    /// A path, or an `s3://`, `gs://` or `az://` URL.
    pub url: String,
    /// How many shards the store is created with.
    pub shards: u32,
    /// How far shards split by themselves. `None` is 64, or `shards` if that is more.
    pub max_shards: Option<u32>,
    /// What each shard takes a second, from all writers together.
    pub shard_rate: Rate,
    /// How long a log waits for others to share its commit. `None` is 1 s, or 5 s in the cloud.
    #[serde(deserialize_with = "some_duration")]
    pub flush_interval: Option<Duration>,
    /// Endpoint, credentials and encryption of a cloud store, over those in the environment.
    #[serde(deserialize_with = "options")]
    pub options: BTreeMap<String, Secret>,
}

impl Default for LogstoreConfig {
    fn default() -> Self {
        Self {
            url: String::new(),
            shards: 2,
            max_shards: None,
            shard_rate: Rate::PerSecond(Size::mib(5)),
            flush_interval: None,
            options: BTreeMap::new(),
        }
    }
}

impl LogstoreConfig {
    /// The default settings for a store at `url`.
    pub fn new(url: impl Into<String>) -> Self {
        Self { url: url.into(), ..Self::default() }
    }

    pub(crate) fn max_shards(&self) -> u32 {
        self.max_shards.unwrap_or(self.shards.max(64))
    }

    /// Each error starts with the key it is about, as `key: message`.
    pub(crate) fn check(&self) -> Result<()> {
        let wrong = |key: &str, problem: String| Err(Error::config(problem).about(key));
        let location = Location::parse(&self.url).map_err(|error| error.about("url"))?;
        location.check_options(&self.options).map_err(|error| error.about("options"))?;
        if !(1..=MAX_SHARDS).contains(&self.shards) {
            return wrong("shards", format!("must be from 1 to {MAX_SHARDS}"));
        }
        if !(self.shards..=MAX_SHARDS).contains(&self.max_shards()) {
            let shards = self.shards;
            return wrong(
                "max_shards",
                format!("must be from `shards` ({shards}) to {MAX_SHARDS}"),
            );
        }
        if self.shard_rate.bytes_per_second().is_some_and(|rate| rate < 1024) {
            return wrong("shard_rate", "must be at least \"1KiB\", or \"unlimited\"".into());
        }
        let allowed = Duration::from_millis(1)..=Duration::from_secs(3600);
        if self.flush_interval.is_some_and(|interval| !allowed.contains(&interval)) {
            return wrong("flush_interval", "must be from \"1ms\" to \"1h\"".into());
        }
        Ok(())
    }

    /// Takes a relative path as starting at `base`.
    pub(crate) fn resolve_paths(&mut self, base: &Path) {
        if let Ok(Location::Local(path)) = Location::parse(&self.url) {
            self.url = base.join(path).to_string_lossy().into_owned();
        }
    }
}

fn some_duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    units::duration(from).map(Some)
}

fn options<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, Secret>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a string, `true` or `false`")]
    enum Value {
        Text(Secret),
        Flag(bool),
    }
    let values = BTreeMap::<String, Value>::deserialize(from)?.into_iter();
    Ok(values
        .map(|(key, value)| match value {
            Value::Text(text) => (key, text),
            Value::Flag(flag) => (key, flag.to_string().into()),
        })
        .collect())
}
