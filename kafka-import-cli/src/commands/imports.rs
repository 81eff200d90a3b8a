use clap::Subcommand;

use super::Store;
use crate::Outcome;
use crate::output::{self, number};

/// List, rename or retire a store's imports; their logs and positions stay
#[derive(Subcommand)]
pub(crate) enum Imports {
    /// List the imports that have written to a store
    List {
        #[command(flatten)]
        store: Store,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Give an import's positions to a new name; then rename it in the configuration
    Rename {
        #[command(flatten)]
        store: Store,
        from: String,
        to: String,
    },
    /// Mark an import as no longer run
    Retire {
        #[command(flatten)]
        store: Store,
        name: String,
        /// Take it back into use
        #[arg(long)]
        undo: bool,
    },
    /// Let a configuration that lacks the import's remove or mask rules commit again
    LiftRules {
        #[command(flatten)]
        store: Store,
        name: String,
    },
}

impl Imports {
    pub(super) async fn run(self) -> Outcome {
        match self {
            Self::List { store, json } => {
                let imports = store.open().await?.status().await?.imports;
                if json {
                    return Ok(output::json(&imports)?);
                }
                let rows = imports.into_iter().map(|import| {
                    let (counters, partitions) = (import.counters, import.positions.len() as u64);
                    let state = if import.retired { "retired" } else { "active" };
                    let numbers =
                        [partitions, counters.logs, counters.total_rejected(), counters.lost];
                    [import.name, state.into()].into_iter().chain(numbers.map(number))
                });
                output::table(
                    &["IMPORT", "STATE", "PARTITIONS", "LOGS", "REJECTED", "LOST"],
                    rows,
                )?;
            }
            Self::Rename { store, from, to } => {
                store.open().await?.rename_import(&from, &to).await?;
                tracing::info!("{from} is now {to}; name it so in the configuration");
            }
            Self::Retire { store, name, undo } => {
                store.open().await?.retire_import(&name, !undo).await?;
                tracing::info!("{name} is {}", if undo { "back in use" } else { "retired" });
            }
            Self::LiftRules { store, name } => {
                store.open().await?.lift_rules(&name).await?;
                tracing::info!("{name} no longer has to apply its earlier remove and mask rules");
            }
        }
        Ok(())
    }
}
