use clap::Args;
use kafka_import_core::Size;

use super::Store;
use crate::output::{self, counted};
use crate::{Failure, Outcome};

/// Read every file of a store and check it against the commit log
#[derive(Args)]
pub(crate) struct Verify {
    #[command(flatten)]
    store: Store,
    /// Print the result as JSON
    #[arg(long)]
    json: bool,
}

impl Verify {
    pub(super) async fn run(self) -> Outcome {
        let store = self.store.open().await?;
        let verified = store.verify().await?;
        if self.json {
            output::json(&verified)?;
        } else {
            verified.problems.iter().try_for_each(output::line)?;
            output::line(format_args!(
                "{}: {} and {} in {} ({}): {}",
                store.name(),
                counted(verified.logs, "log"),
                counted(verified.rejects, "reject"),
                counted(verified.files, "file"),
                Size(verified.bytes),
                counted(verified.problems.len() as u64 + verified.more_problems, "problem")
            ))?;
        }
        if verified.problems.is_empty() { Ok(()) } else { Err(Failure::Exit(1)) }
    }
}
