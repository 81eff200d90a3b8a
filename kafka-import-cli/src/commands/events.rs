use clap::Args;

use super::Store;
use crate::{Outcome, output};

/// List what has happened to a store: gaps, splits, resets, alarms and more
#[derive(Args)]
#[command(after_help = "Example:\n  kimport events ./logs/app")]
pub(crate) struct Events {
    #[command(flatten)]
    store: Store,
    /// Print a JSON object for each event
    #[arg(long)]
    json: bool,
}

impl Events {
    pub(super) async fn run(self) -> Outcome {
        for event in self.store.open().await?.events().await? {
            if self.json {
                output::json_line(&event)?;
            } else {
                output::line(format_args!("{}  {}", output::time(event.time), event.kind))?;
            }
        }
        Ok(())
    }
}
