use object_store::ObjectStoreExt;
use object_store::local::LocalFileSystem;
use tokio::time::{Instant, interval};

use super::*;
use crate::Size;
use crate::logstore::testing::*;

const COMMITS: u64 = 100_000;
const LOGS: u64 = 20;

/// Leaves the store in `target/long-run`, for other readers to open, and prints what it measured.
#[tokio::test(start_paused = true)]
#[ignore = "takes minutes; run it in a release build"]
async fn store_stays_small_and_quick_to_open_after_100_000_commits() {
    let files = Faulty::default();
    let store = files.create(&config()).await;
    let tending = tended(&store, &config());
    let (started, mut seconds, mut most) = (Instant::now(), interval(SECOND), 0);
    for commit in 0..COMMITS {
        seconds.tick().await;
        write(&store, (commit % 16) as i32, LOGS as i64).await;
        let state = store.state();
        let bound =
            100 + started.elapsed().as_secs() / 86_400 + state.held_bytes() / Size::mib(64).0;
        assert!(
            (state.segments.len() as u64) < bound,
            "{} files after {commit}",
            state.segments.len()
        );
        most = most.max(state.segments.len());
    }
    drop(tending);

    let connection = files.peer();
    let state = connection.handle().refresh().await.unwrap();
    let requests = connection.requests(Op::Get) + connection.requests(Op::List);
    assert!(requests <= 110, "{requests}");

    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../target/long-run");
    let _ = std::fs::remove_dir_all(folder);
    std::fs::create_dir_all(folder).unwrap();
    let (disk, paths) = (LocalFileSystem::new_with_prefix(folder).unwrap(), files.paths("").await);
    for path in paths.iter().map(|path| path.as_str().into()) {
        disk.put(&path, files.get(&path).await.unwrap().bytes().await.unwrap().into())
            .await
            .unwrap();
    }
    let opening = std::time::Instant::now();
    let opened = Logstore::open(folder).await.unwrap();
    println!(
        "version {}: opens in {:?} with {requests} requests; {} live segments (at most {most}) of {}; {} files in all",
        state.commits - 1,
        opening.elapsed(),
        state.segments.len(),
        Size(state.held_bytes()),
        paths.len()
    );
    assert_sound(&opened, COMMITS * LOGS).await;
}
