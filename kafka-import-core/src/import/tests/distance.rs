//! How many round trips to Kafka a run waits for, one after another. The store answers at once.

use std::time::Duration;

use kafka_protocol::messages::{ApiKey, FetchRequest, ListOffsetsRequest};
use tokio::time::{Instant, sleep};

use super::rig::*;
use crate::Until;
use crate::replay::testing::Response;
use crate::units::MIB;

const TRIP: Duration = Duration::from_millis(50);

fn distant(partitions: usize, bootstrap: &str) -> Rig {
    let mut rig = Rig::new(partitions);
    rig.broker.serve_groups();
    rig.broker.set_round_trip(TRIP);
    rig.import().connection.brokers = vec![bootstrap.into()];
    rig
}

async fn trips(work: impl Future) -> u32 {
    let started = Instant::now();
    work.await;
    started.elapsed().div_duration_f32(TRIP).round() as u32
}

#[tokio::test(start_paused = true)]
async fn a_bounded_run_waits_for_few_round_trips() {
    let mut counts = Vec::new();
    for bootstrap in ["node1:9092", "bootstrap:9092"] {
        let mut rig = distant(8, bootstrap);
        for _ in ["a first run", "a later one"] {
            (0..8).for_each(|index| rig.produce(index, "a", 0..10));
            counts.push(trips(async { rig.catch_up().await.unwrap() }).await);
        }
        rig.assert_exact().await;
    }
    assert!(counts.iter().all(|count| *count <= 10), "{counts:?} on the virtual clock");
}

#[tokio::test(start_paused = true)]
async fn a_member_starts_and_leaves_in_few_round_trips() {
    let mut rig = distant(8, "node1:9092");
    (0..8).for_each(|index| rig.produce(index, "a", 0..10));
    let started = Instant::now();
    let importer = start(&rig.config, &rig.broker, &rig.files, Until::Stopped).await.unwrap();
    while rig.broker.calls(ApiKey::Fetch).is_empty() {
        sleep(TRIP / 10).await;
    }
    let to_fetch = started.elapsed().div_duration_f32(TRIP).round() as u32;
    rig.settle().await;
    // By now any connection that is not in use has been closed.
    sleep(SECOND * 60).await;
    let to_leave = trips(stop(importer)).await;
    assert_eq!(rig.broker.calls(ApiKey::LeaveGroup).len(), 1);
    assert!(to_fetch <= 6 && to_leave <= 2, "{to_fetch} and {to_leave} on the virtual clock");
}

#[tokio::test(start_paused = true)]
async fn a_lone_partition_asks_for_large_responses_from_its_first_fetch() {
    let mut rig = distant(1, "node1:9092");
    rig.produce(0, "a", 0..10);
    rig.catch_up().await.unwrap();
    let first: FetchRequest = rig.broker.calls(ApiKey::Fetch)[0].request().unwrap();
    let asked = first.max_bytes.min(first.topics[0].partitions[0].partition_max_bytes);
    assert!(asked as usize >= 16 * MIB, "{asked}");
}

#[tokio::test(start_paused = true)]
async fn a_record_written_between_the_answers_for_both_ends_is_no_open_transaction() {
    let mut rig = distant(1, "node1:9092");
    rig.produce(0, "a", 0..10);
    let mut first = true;
    rig.broker.on_response(move |call, response| {
        let Response::ListOffsets(listed) = response else { return };
        let stable = call.request::<ListOffsetsRequest>().unwrap().isolation_level == 1;
        if stable && std::mem::take(&mut first) {
            listed.topics[0].partitions[0].offset -= 1;
        }
    });
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}
