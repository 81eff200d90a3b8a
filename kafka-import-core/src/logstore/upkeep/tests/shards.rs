use tokio::time::{sleep, timeout};

use super::*;
use crate::logstore::testing::*;
use crate::logstore::{Commit, state::State};
use crate::{Offset, Rate, Size};

fn writable(state: &State) -> usize {
    state.shards.writable().count()
}

/// Imports an endless backlog for `time`, in segments that fit the shards, and counts the shards.
async fn shards_after(
    time: Duration,
    max_shards: Option<u32>,
    key: Option<&dyn Fn(Offset) -> u64>,
    logs_per_shard: usize,
) -> usize {
    let config = LogstoreConfig {
        shard_rate: Rate::PerSecond(Size(20 * LOG_SIZE as u64)),
        max_shards,
        ..config()
    };
    let store = Faulty::default().create(&config).await;
    let _tending = tended(&store, &config);
    let import = async {
        loop {
            let state = store.state();
            let from = offset(&state, 0);
            let offsets: Vec<_> = (from..).take(logs_per_shard * writable(&state)).collect();
            commit(&store, append(0, from, segment(&store, 0, &offsets, key).await)).await.unwrap();
        }
    };
    timeout(time, import).await.unwrap_err();
    assert_sound(&store, offset(&store.state(), 0) as u64).await;
    writable(&store.state())
}

#[tokio::test(start_paused = true)]
async fn backlog_splits_to_the_limit_within_seconds() {
    assert_eq!(shards_after(SECOND * 20, None, None, 20).await, 64);
    assert_eq!(shards_after(SECOND * 30, None, Some(&|offset| offset as u64), 15).await, 64);
    assert_eq!(shards_after(SECOND * 20, Some(5), None, 20).await, 5);
    assert_eq!(shards_after(SECOND * 20, Some(2), None, 20).await, 2);
}

#[tokio::test(start_paused = true)]
async fn hot_keys_split_only_until_each_is_alone() {
    assert_eq!(shards_after(MINUTE, None, Some(&|_| 7), 10).await, 2);
    let with_background = |offset| if offset % 3 == 0 { offset as u64 } else { 7 };
    assert!((2..=6).contains(&shards_after(MINUTE * 2, None, Some(&with_background), 10).await));
    assert!(
        (3..=12)
            .contains(&shards_after(MINUTE * 2, None, Some(&|offset| offset as u64 % 3), 10).await)
    );
}

#[tokio::test(start_paused = true)]
async fn load_just_under_the_rate_splits_nothing() {
    let config =
        LogstoreConfig { shard_rate: Rate::PerSecond(Size(20 * LOG_SIZE as u64)), ..config() };
    let store = Faulty::default().create(&config).await;
    let _tending = tended(&store, &config);
    for _ in 0..30 {
        write(&store, 0, 38).await;
        sleep(SECOND).await;
    }
    assert_eq!(writable(&store.state()), 2);
}

#[tokio::test(start_paused = true)]
async fn split_and_merge_keep_every_hash_covered_and_record_parents() {
    let files = Faulty::default();
    let (importer, admin) = (files.create(&config()).await, files.peer().handle());
    let in_flight = opaque(&importer, 0, 1).await;
    assert_eq!(admin.split_shard(0).await.unwrap(), [2, 3]);
    assert!(matches!(commit(&importer, append(0, 0, in_flight)).await.unwrap(), Commit::Stale(_)));

    let refused = [
        (admin.split_shard(0).await.unwrap_err(), "shard 0 is read-only"),
        (admin.split_shard(9).await.unwrap_err(), "there is no shard 9"),
        (admin.merge_shards(1, 1).await.unwrap_err(), "with itself"),
        (admin.merge_shards(1, 2).await.unwrap_err(), "the one after shard 2 is shard 3"),
    ];
    refused.iter().for_each(|(error, text)| assert!(error.to_string().contains(text), "{error}"));
    assert_eq!(admin.merge_shards(1, 3).await.unwrap(), 4);

    let state = files.reopen().await.unwrap();
    let shards: Vec<_> = state
        .shards
        .writable()
        .map(|(id, it)| (id, it.first, it.last, it.parents.clone()))
        .collect();
    assert_eq!(shards, [(2, 0, (1 << 126) - 1, vec![0]), (4, 1 << 126, u128::MAX, vec![3, 1])]);
    let split = EventKind::Split { shard: 0, children: [2, 3], automatic: false };
    assert_eq!(events(&admin).await, [split, EventKind::Merged { shards: [3, 1], child: 4 }]);
}
