//! Declares a typed column and aggregates it from Arrow batches: `cargo run --example read_batches`.

use std::collections::BTreeMap;
use std::error::Error;

use futures::TryStreamExt;
use kafka_import_core::arrow_array::cast::AsArray;
use kafka_import_core::arrow_array::types::Float64Type;
use kafka_import_core::{
    ColumnConfig, ColumnType, Config, Importer, Logstore, LogstoreConfig, Query, Until,
};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let url = folder.path().to_string_lossy();
    let mut config = Config::load(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/events.toml"))?;
    config.logstores.insert("events".into(), LogstoreConfig::new(&*url));
    let duration = ColumnConfig { kind: ColumnType::Float64, ..ColumnConfig::default() };
    let import = config.imports.get_mut("events").ok_or("no such import")?;
    import.parse.columns.insert("duration_ms".into(), duration);
    Importer::start(config, Until::CaughtUp).await?.wait().await?;

    let query = Query { fields: vec!["service".into(), "duration_ms".into()], ..Query::default() };
    let mut batches = Logstore::open(&url).await?.read_batches(query);
    let mut totals = BTreeMap::<String, (u32, f64)>::new();
    while let Some(batch) = batches.try_next().await? {
        let services = batch["service"].as_string::<i32>();
        let durations = batch["duration_ms"].as_primitive::<Float64Type>();
        for (service, duration) in services.iter().zip(durations).filter_map(|(a, b)| a.zip(b)) {
            let (count, sum) = totals.entry(service.into()).or_default();
            (*count, *sum) = (*count + 1, *sum + duration);
        }
    }
    for (service, (count, sum)) in totals {
        println!("{service}: {count} events, {:.1} ms on average", sum / f64::from(count));
    }
    Ok(())
}
