//! A store's commits as their files tell them, read without the code that is being tested.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use object_store::ObjectStoreExt;
use serde_json::Value;

use crate::ShardId;
use crate::logstore::testing::Faulty;

#[derive(Default)]
pub(super) struct History {
    /// The text of each commit.
    pub commits: Vec<String>,
    /// When each shard took logs, and their size.
    pub takings: BTreeMap<ShardId, Vec<(Timestamp, u64)>>,
}

impl History {
    pub(super) async fn of(files: &Faulty) -> Self {
        let mut history = Self::default();
        history.catch_up(&files.peer()).await;
        history
    }

    /// Reads the new commits. It must be called before they are trimmed.
    pub(super) async fn catch_up(&mut self, files: &Faulty) {
        let path = |version: usize| format!("_delta_log/{version:020}.json").into();
        while let Ok(file) = files.get(&path(self.commits.len())).await {
            let text = String::from_utf8(file.bytes().await.unwrap().into()).unwrap();
            for line in text.lines().filter(|line| line.starts_with("{\"add\"")) {
                self.note(&serde_json::from_str::<Value>(line).unwrap()["add"]);
            }
            self.commits.push(text);
        }
    }

    fn note(&mut self, add: &Value) {
        let tag = |name: &str| add["tags"][name].as_str().unwrap();
        for load in tag("shards").split(' ').filter(|_| add["dataChange"] == true) {
            let numbers: Vec<u64> = load.split(':').map(|part| part.parse().unwrap()).collect();
            let taking = (tag("newest").parse().unwrap(), numbers[2]);
            self.takings.entry(numbers[0] as ShardId).or_default().push(taking);
        }
    }

    /// In any T seconds a shard takes at most rate x (T + 2 flush intervals) plus one message.
    pub(super) fn assert_rate(&self, rate: u64, flush: Duration, message: u64) {
        for (shard, takings) in &self.takings {
            for (start, (from, _)) in takings.iter().enumerate() {
                let mut taken = 0;
                for (to, bytes) in &takings[start..] {
                    taken += bytes;
                    let time = to.duration_since(*from).as_secs_f64() + 2.0 * flush.as_secs_f64();
                    let most = (rate as f64 * time).ceil() as u64 + message;
                    assert!(taken <= most, "shard {shard} took {taken} bytes from {from} to {to}");
                }
            }
        }
    }

    /// The bytes that all shards took in a stretch of time.
    pub(super) fn taken(&self, during: std::ops::Range<Timestamp>) -> u64 {
        let takings = self.takings.values().flatten();
        takings.filter(|(time, _)| during.contains(time)).map(|(_, bytes)| bytes).sum()
    }
}
