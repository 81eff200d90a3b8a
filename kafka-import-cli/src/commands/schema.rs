use clap::Args;

use super::Store;
use crate::{Outcome, output};

/// List the columns of a store's table
#[derive(Args)]
#[command(after_help = "Example:\n  kimport schema ./logs/app")]
pub(crate) struct Schema {
    #[command(flatten)]
    store: Store,
    /// Print them as JSON
    #[arg(long)]
    json: bool,
}

impl Schema {
    pub(super) async fn run(self) -> Outcome {
        let columns = self.store.open().await?.schema().await?;
        if self.json {
            return Ok(output::json(&columns)?);
        }
        Ok(output::table(&["COLUMN", "TYPE"], columns.into_iter().map(|it| [it.name, it.kind]))?)
    }
}
