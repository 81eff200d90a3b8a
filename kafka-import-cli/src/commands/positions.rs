use clap::Subcommand;
use kafka_import_core::{Partition, Reset, ResetTo};

use super::Chosen;
use crate::Outcome;
use crate::output::{self, counted};

/// Move where an import reads next
#[derive(Subcommand)]
pub(crate) enum Positions {
    /// Show what moving an import's positions would do, and with --execute do it
    #[command(
        after_help = "Example:\n  kimport positions reset --config kimport.toml --to 2030-01-31T12:00:00Z --execute"
    )]
    Reset {
        #[command(flatten)]
        import: Chosen,
        /// earliest, latest, an RFC 3339 time or an offset
        #[arg(long)]
        to: ResetTo,
        /// Move only this topic
        #[arg(long)]
        topic: Option<String>,
        /// Move only this partition
        #[arg(long)]
        partition: Option<i32>,
        /// Make the change
        #[arg(long, visible_alias = "yes")]
        execute: bool,
    },
}

impl Positions {
    pub(super) async fn run(self) -> Outcome {
        let Self::Reset { import, to, topic, partition, execute } = self;
        let (config, import) = import.load()?;
        let selected = |it: &Partition| {
            topic.as_deref().is_none_or(|topic| *it.topic == *topic)
                && partition.is_none_or(|index| it.index == index)
        };
        let reset = Reset::plan(&config, &import, to, selected).await?;
        let rows = reset.moves.iter().map(|(partition, from, to)| {
            let offsets = counted(from.abs_diff(*to), "offset");
            let effect = match to.cmp(from) {
                std::cmp::Ordering::Less => format!("reads {offsets} again"),
                std::cmp::Ordering::Equal => "none".into(),
                std::cmp::Ordering::Greater => format!("skips {offsets}"),
            };
            [partition.to_string(), from.to_string(), to.to_string(), effect]
        });
        output::table(&["PARTITION", "FROM", "TO", "EFFECT"], rows)?;
        if execute {
            reset.apply().await?;
            tracing::info!("The positions are moved.");
        } else {
            tracing::info!("Nothing has changed. Add --execute to move the positions.");
        }
        Ok(())
    }
}
