use std::io;

use clap::Subcommand;
use kafka_import_core::{Group, Logstore};

use super::Cluster;
use crate::Outcome;
use crate::output::{self, counted, number};

/// Show Kafka's consumer groups with their members and lag, and delete dead ones
#[derive(Subcommand)]
pub(crate) enum Groups {
    /// List the cluster's groups
    #[command(after_help = "Example:\n  kimport groups list --brokers localhost:9092")]
    List {
        #[command(flatten)]
        cluster: Cluster,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Show a group's members, offsets and lag
    #[command(after_help = "\
Examples:
  kimport groups describe --config kimport.toml
  kimport groups describe old-consumer --brokers localhost:9092")]
    Describe {
        /// The group; with --config, the default is the import's own
        #[arg(required_unless_present = "config")]
        group: Option<String>,
        #[command(flatten)]
        cluster: Cluster,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Delete a group that has no members, with its offsets
    #[command(after_help = "Example:\n  kimport groups delete old-consumer --config kimport.toml")]
    Delete {
        /// The group
        group: String,
        #[command(flatten)]
        cluster: Cluster,
    },
}

impl Groups {
    pub(super) async fn run(self) -> Outcome {
        match self {
            Self::List { cluster, json } => {
                let groups = connect(&cluster).await?.list().await?;
                if json {
                    return Ok(output::json(&groups)?);
                }
                let rows = groups.into_iter().map(|it| [it.name, it.state, or_dash(it.members)]);
                output::table(&["GROUP", "STATE", "MEMBERS"], rows)?;
            }
            Self::Describe { group, cluster, json } => {
                let groups = connect(&cluster).await?;
                let name = match (group, cluster.configured()?) {
                    (None, Some((config, import))) => {
                        let store = &config.logstores[config.logstore_of(&import)];
                        Logstore::open_with(store)
                            .await?
                            .group_of(&import, &config.imports[&import])
                    }
                    (group, _) => group.unwrap_or_default(),
                };
                let group = groups.describe(&name).await?;
                if json { output::json(&group)? } else { describe(&group)? }
            }
            Self::Delete { group, cluster } => {
                connect(&cluster).await?.delete(&group).await?;
                tracing::info!("the group {group} is deleted");
            }
        }
        Ok(())
    }
}

async fn connect(cluster: &Cluster) -> Outcome<kafka_import_core::Groups> {
    Ok(match cluster.configured()? {
        Some((config, import)) => kafka_import_core::Groups::of_import(&config, &import).await?,
        None => kafka_import_core::Groups::connect(&cluster.connection()).await?,
    })
}

fn describe(group: &Group) -> io::Result<()> {
    output::line(format_args!(
        "{}: {}, {}, lag {}",
        group.name.escape_debug(),
        group.state,
        counted(group.members.len() as u64, "member"),
        number(group.lag())
    ))?;
    if !group.members.is_empty() {
        output::line("")?;
        let rows = group.members.iter().map(|it| {
            [it.id.clone(), it.client_id.clone(), it.host.clone(), it.partitions.len().to_string()]
        });
        output::table(&["MEMBER", "CLIENT", "HOST", "PARTITIONS"], rows)?;
    }
    output::line("")?;
    let rows = group.offsets.iter().map(|it| {
        let (lag, member) = (or_dash(it.lag.map(number)), or_dash(it.member.as_ref()));
        [it.partition.to_string(), or_dash(it.offset), or_dash(it.end), lag, member]
    });
    output::table(&["PARTITION", "OFFSET", "END", "LAG", "MEMBER"], rows)
}

fn or_dash(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}
