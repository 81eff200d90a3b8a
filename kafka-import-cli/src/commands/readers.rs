use std::io;

use clap::Subcommand;
use kafka_import_core::ReaderStatus;

use super::Store;
use crate::Outcome;
use crate::output::{self, number};

/// List or remove the named readers that `read --reader` makes
#[derive(Subcommand)]
pub(crate) enum Readers {
    /// List a store's readers with their lag
    #[command(after_help = "Example:\n  kimport readers list ./logs/app")]
    List {
        #[command(flatten)]
        store: Store,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Forget a reader and its cursor
    #[command(after_help = "Example:\n  kimport readers remove ./logs/app billing")]
    Remove {
        #[command(flatten)]
        store: Store,
        /// The reader
        name: String,
    },
}

impl Readers {
    pub(super) async fn run(self) -> Outcome {
        match self {
            Self::List { store, json } => {
                let readers = store.open().await?.status().await?.readers;
                if json { output::json(&readers)? } else { table(readers.iter())? }
            }
            Self::Remove { store, name } => {
                store.open().await?.remove_reader(&name).await?;
                tracing::info!("the reader {name} is removed");
            }
        }
        Ok(())
    }
}

pub(super) fn table<'a>(readers: impl Iterator<Item = &'a ReaderStatus>) -> io::Result<()> {
    let rows = readers.map(|it| {
        let moved = output::time(it.saved);
        [it.name.clone(), it.cursor.to_string(), number(it.lag), number(it.missed), moved]
    });
    output::table(&["READER", "CURSOR", "LAG", "MISSED", "MOVED"], rows)
}
