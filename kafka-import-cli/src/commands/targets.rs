//! The arguments that say which stores or which cluster a command works on.

use std::path::PathBuf;

use clap::Args;
use kafka_import_core::{Config, ConnectionConfig, Logstore};

use crate::Outcome;

/// One store, or those of a configuration file.
#[derive(Args)]
pub(crate) struct Stores {
    /// The logstore: a path, or an s3://, gs:// or az:// URL; with --config, the default is all
    #[arg(required_unless_present = "config")]
    store: Option<String>,
    /// The configuration file
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
}

impl Stores {
    /// The configuration, if one is given, and the names of the logstores that are meant.
    pub(super) fn configured(&self) -> Outcome<Option<(Config, Vec<String>)>> {
        let Some(path) = &self.config else { return Ok(None) };
        let config = Config::load(path)?;
        let names = match &self.store {
            Some(store) => vec![config.logstore_at(store)?.to_owned()],
            None => config.logstores.keys().cloned().collect(),
        };
        Ok(Some((config, names)))
    }

    /// The store that is named without a configuration.
    pub(super) async fn open(&self) -> Outcome<Logstore> {
        Ok(Logstore::open(self.store.as_deref().unwrap_or_default()).await?)
    }
}

/// A cluster, by its brokers or by an import that reads it.
#[derive(Args)]
pub(crate) struct Cluster {
    /// Brokers that need no TLS or SASL, as host:port
    #[arg(
        long,
        value_delimiter = ',',
        required_unless_present = "config",
        conflicts_with = "config"
    )]
    brokers: Vec<String>,
    /// Connect as an import of this configuration file does
    #[arg(long, short, value_name = "FILE")]
    config: Option<PathBuf>,
    /// That import; may be left out when there is only one
    #[arg(long, value_name = "NAME", conflicts_with = "brokers")]
    import: Option<String>,
}

impl Cluster {
    /// The configuration, if one is given, and the import's name.
    pub(super) fn configured(&self) -> Outcome<Option<(Config, String)>> {
        let chosen = |config| super::Chosen { config, import: self.import.clone() }.load();
        self.config.clone().map(chosen).transpose()
    }

    /// The connection that is named without a configuration.
    pub(super) fn connection(&self) -> ConnectionConfig {
        ConnectionConfig { brokers: self.brokers.clone(), ..ConnectionConfig::default() }
    }
}
