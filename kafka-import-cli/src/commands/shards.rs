use clap::Subcommand;
use kafka_import_core::ShardId;

use super::{Store, status};
use crate::{Outcome, output};

/// List, split and merge a store's shards, also while imports run
#[derive(Subcommand)]
pub(crate) enum Shards {
    /// List every shard, with its hash range and parents
    List {
        #[command(flatten)]
        store: Store,
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Split a shard in the middle of its hash range; it turns read-only and keeps its logs
    Split {
        #[command(flatten)]
        store: Store,
        /// The shard's number
        shard: ShardId,
    },
    /// Merge two shards whose hash ranges touch; they turn read-only and keep their logs
    Merge {
        #[command(flatten)]
        store: Store,
        /// One shard's number
        one: ShardId,
        /// The other's
        other: ShardId,
    },
}

impl Shards {
    pub(super) async fn run(self) -> Outcome {
        Ok(match self {
            Self::List { store, json } => {
                let shards = store.open().await?.status().await?.shards;
                if json { output::json(&shards) } else { status::shards(shards.iter()) }
            }
            Self::Split { store, shard } => {
                let [low, high] = store.open().await?.split_shard(shard).await?;
                output::line(format_args!("Split shard {shard} into {low} and {high}."))
            }
            Self::Merge { store, one, other } => {
                let child = store.open().await?.merge_shards(one, other).await?;
                output::line(format_args!("Merged shards {one} and {other} into {child}."))
            }
        }?)
    }
}
