use std::path::PathBuf;

use clap::Args;
use kafka_import_core::{Config, Logstore, LogstoreConfig, Retention, Size};

use crate::Outcome;
use crate::output::{self, counted};

/// Join small files, apply retention, clean up and write a checkpoint, once
#[derive(Args)]
pub(crate) struct Maintain {
    /// The logstore, whose stored settings hold: a path, or an s3://, gs:// or az:// URL
    #[arg(required_unless_present = "config")]
    store: Option<String>,
    /// Instead, every logstore of this configuration file, with its settings
    #[arg(long, short, value_name = "FILE", conflicts_with = "store")]
    config: Option<PathBuf>,
    /// First set the retention, such as 30d or forever, even to one that was lengthened since
    #[arg(long, conflicts_with = "config")]
    retention: Option<Retention>,
    /// Print a JSON object for each store
    #[arg(long)]
    json: bool,
}

impl Maintain {
    pub(super) async fn run(self) -> Outcome {
        if let Some(url) = &self.store {
            self.maintain(Logstore::open(url).await?, None).await?;
        }
        if let Some(path) = &self.config {
            for config in Config::load(path)?.logstores.values() {
                self.maintain(Logstore::open_with(config).await?, Some(config)).await?;
            }
        }
        Ok(())
    }

    async fn maintain(&self, store: Logstore, config: Option<&LogstoreConfig>) -> Outcome {
        if let Some(retention) = self.retention {
            store.set_retention(retention).await?;
        }
        let done = store.maintain(config).await?;
        if self.json {
            return Ok(output::json_line(&done)?);
        }
        Ok(output::line(format_args!(
            "{}: joined {} into {}, expired {}, deleted {} ({}), checkpoint at version {}",
            store.name(),
            counted(done.segments_joined as u64, "segment"),
            done.segments_written,
            counted(done.logs_expired, "log"),
            counted((done.files_deleted + done.log_files_deleted) as u64, "file"),
            Size(done.bytes_deleted),
            done.checkpoint
        ))?)
    }
}
