use clap::Subcommand;
use kafka_import_core::ShardId;

use super::{Store, status};
use crate::{Outcome, output};

/// List, split or merge a store's shards, even while imports run
#[derive(Subcommand)]
pub(crate) enum Shards {
    /// List every shard with its range of hashes, its logs and its parents
    #[command(after_help = "Example:\n  kimport shards list ./logs/app")]
    List {
        #[command(flatten)]
        store: Store,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Split a shard in two; it turns read-only and keeps its logs
    #[command(after_help = "Example:\n  kimport shards split ./logs/app 1")]
    Split {
        #[command(flatten)]
        store: Store,
        /// The shard's number
        shard: ShardId,
    },
    /// Merge two shards whose ranges touch; they turn read-only and keep their logs
    #[command(after_help = "Example:\n  kimport shards merge ./logs/app 2 3")]
    Merge {
        #[command(flatten)]
        store: Store,
        /// One shard's number
        shard: ShardId,
        /// Its neighbour's
        other: ShardId,
    },
}

impl Shards {
    pub(super) async fn run(self) -> Outcome {
        match self {
            Self::List { store, json } => {
                let shards = store.open().await?.status().await?.shards;
                if json { output::json(&shards)? } else { status::shards(shards.iter())? }
            }
            Self::Split { store, shard } => {
                let [low, high] = store.open().await?.split_shard(shard).await?;
                output::line(format_args!("shard {shard} is split into {low} and {high}"))?;
            }
            Self::Merge { store, shard, other } => {
                let child = store.open().await?.merge_shards(shard, other).await?;
                output::line(format_args!("shards {shard} and {other} are merged into {child}"))?;
            }
        }
        Ok(())
    }
}
