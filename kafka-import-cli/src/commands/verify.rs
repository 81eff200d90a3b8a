use std::io;

use clap::Args;
use jiff::Timestamp;
use kafka_import_core::{Reconciled, Size, Verified, parse_time, reconcile};

use super::Stores;
use crate::output::{self, counted, number};
use crate::{Failure, Outcome};

/// Check every file of a store against its commit log, and with --config against Kafka
#[derive(Args)]
#[command(after_help = "\
Examples:
  kimport verify ./logs/app
  kimport verify --config kimport.toml --since 1d

With --config, every record that an import has read and Kafka still holds must be in the store with
the same bytes, as logs or a reject, or be one that a rule drops. Any problem gives exit code 1.")]
pub(crate) struct Verify {
    #[command(flatten)]
    stores: Stores,
    /// Compare with Kafka only what was imported since a time, a date, or an age such as 1d
    #[arg(long, value_parser = parse_time, value_name = "TIME", requires = "config")]
    since: Option<Timestamp>,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(super) async fn run(self) -> Outcome {
        let Some((config, names)) = self.stores.configured()? else {
            let store = self.stores.open().await?;
            let verified = store.verify().await?;
            if self.json {
                output::json(&verified)?
            } else {
                show(store.name(), &verified, "")?
            }
            return verdict(verified.problems.is_empty());
        };
        let mut stores = Vec::new();
        for name in names {
            let found = reconcile(&config, &config.logstores[&name].url, self.since).await?;
            found.notes.iter().for_each(|note| tracing::warn!("{note}"));
            if !self.json {
                show_reconciled(&found)?;
            }
            stores.push(found);
        }
        let problems: Vec<_> = stores.iter().flat_map(|found| &found.verified.problems).collect();
        if self.json {
            output::json(&serde_json::json!({ "problems": problems, "stores": stores }))?;
        }
        verdict(problems.is_empty())
    }
}

fn verdict(sound: bool) -> Outcome {
    if sound { Ok(()) } else { Err(Failure::Exit(1)) }
}

fn show_reconciled(found: &Reconciled) -> io::Result<()> {
    let (records, filtered) =
        (counted(found.kafka.records, "record"), number(found.kafka.filtered));
    show(
        &found.store,
        &found.verified,
        &format!(", and {records} in Kafka ({filtered} filtered)"),
    )?;
    if found.kafka.mismatches > 0 {
        tracing::info!(
            "Records are judged by the present rules. If those have changed, give --since with the time of the change."
        );
    }
    Ok(())
}

fn show(store: &str, verified: &Verified, kafka: &str) -> io::Result<()> {
    verified.problems.iter().try_for_each(output::line)?;
    output::line(format_args!(
        "{store}: {} and {} in {} ({}){kafka}: {}",
        counted(verified.logs, "log"),
        counted(verified.rejects, "reject"),
        counted(verified.files, "file"),
        Size(verified.bytes),
        counted(verified.problems.len() as u64 + verified.more_problems, "problem")
    ))
}
