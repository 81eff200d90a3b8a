//! Reads the logs that meet a condition, as a stream: `cargo run --example read_logs`.

use std::error::Error;

use futures::TryStreamExt;
use kafka_import_core::{Config, Content, Importer, Logstore, LogstoreConfig, Query, Until};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let url = folder.path().to_string_lossy();
    let mut config = Config::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/events.toml"))?;
    config.logstores.insert("events".into(), LogstoreConfig::new(&*url));
    Importer::start(config, Until::CaughtUp).await?.wait().await?;

    // With `follow: true` the stream would wait for more at the end.
    let query = Query {
        conditions: vec!["level=error".parse()?],
        fields: vec!["service".into(), "message".into(), "client.ip".into()],
        tail: Some(5),
        ..Query::default()
    };
    let mut logs = Logstore::open(&url).await?.read(query);
    while let Some(log) = logs.try_next().await? {
        if let Content::Object(json) = &log.content {
            println!("{} cursor {}: {json}", log.time, log.cursor);
        }
    }
    Ok(())
}
