//! Builds a configuration in code, runs it as a task on the program's own runtime, watches its
//! progress and stops it: `cargo run --example import`.

use std::error::Error;
use std::time::Duration;

use kafka_import_core::{
    Config, Format, ImportConfig, Importer, LogstoreConfig, Rate, Size, Until,
};

fn config(url: &str) -> Config {
    let mut import = ImportConfig { topics: vec!["web".into()], ..ImportConfig::default() };
    // For a cluster, set `import.connection.brokers` instead.
    import.replay = Some(concat!(env!("CARGO_MANIFEST_DIR"), "/../fixtures/web").into());
    import.parse.format = Format::Combined;

    // Slow enough to watch.
    let mut store = LogstoreConfig::new(url);
    store.shard_rate = Rate::PerSecond(Size(64 << 10));
    store.flush_interval = Some(Duration::from_millis(200));

    let mut config = Config::default();
    config.logstores.insert("web".into(), store);
    config.imports.insert("web".into(), import);
    config
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let folder = tempfile::tempdir()?;
    let config = config(&folder.path().to_string_lossy());

    let importer = tokio::spawn(Importer::start(config, Until::Stopped)).await??;
    let handle = importer.handle();
    let running = tokio::spawn(importer.wait());
    while !running.is_finished() {
        let progress = handle.progress();
        let logs = progress.total().logs;
        println!("{logs} logs committed, {} offsets to go", progress.imports[0].lag);
        if logs >= 500 {
            // What has been fetched is still committed. Another run would go on from there.
            handle.stop();
            break;
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
    println!("stopped with {} logs committed", running.await??.total().logs);
    Ok(())
}
