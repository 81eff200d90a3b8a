//! Brokers that move, stop, stall and throttle.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::{ApiKey, FetchResponse};
use tokio::time::{Instant, sleep};

use super::rig::*;
use crate::replay::testing::{Action, Batch, Broker, Response};

#[tokio::test(start_paused = true)]
async fn a_partition_without_a_leader_holds_no_other_back() {
    for mut rig in Rig::of_both_ages(2, 2) {
        rig.produce(0, "a", 0..20);
        let importer = rig.follow().await;
        rig.settle().await;
        rig.broker.on_response(|_, response| {
            let Response::Fetch(fetch) = response else { return };
            let partitions = fetch.responses.iter_mut().flat_map(|topic| &mut topic.partitions);
            for data in partitions.filter(|data| data.error_code != 0) {
                data.error_code = ResponseError::UnknownTopicOrPartition.code();
            }
        });
        rig.broker.set_leader(APP, 0, None);
        rig.produce(1, "b", 0..10);
        rig.settle().await;
        rig.produce(0, "a", 20..40);
        sleep(SECOND * 5).await;
        assert_eq!(
            importer.handle().progress().imports[0].outage.as_deref(),
            Some("app/0 has no leader")
        );
        rig.broker.set_leader(APP, 0, Some(2));
        rig.settle().await;
        rig.assert_exact().await;
        assert_eq!(rig.events().await, []);
    }
}

#[tokio::test(start_paused = true)]
async fn another_cluster_at_the_same_address_stops_the_import_now_and_later() {
    let mut rig = Rig::new(1);
    rig.produce(0, "a", 0..10);
    let importer = rig.follow().await;
    rig.settle().await;
    rig.broker.stop_node(1);
    sleep(SECOND).await;
    rig.broker.set_cluster_id("other");
    rig.broker.append(APP, 0, &Batch::of(["foreign"]));
    rig.broker.start_node(1, "node1:9092");
    for error in [finish(importer).await.unwrap_err(), rig.catch_up().await.unwrap_err()] {
        assert!(error.to_string().contains("cluster"), "{error}");
    }
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn an_unreachable_advertised_address_is_named_and_can_be_remapped() {
    let mut rig = Rig::new(1);
    rig.produce(0, "a", 0..10);
    rig.broker.advertise(1, "inside:9092");
    let started = Instant::now();
    let error = rig.catch_up().await.unwrap_err().to_string();
    assert!(error.contains("inside:9092") && error.contains("bootstrap:9092"), "{error}");
    assert!(started.elapsed() < SECOND * 15);
    rig.import().connection.hosts.insert("inside:9092".into(), "node1:9092".into());
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn brokers_that_come_back_on_new_ports_are_found() {
    let mut rig = Rig::on(Broker::with_nodes(2), 2);
    let importer = rig.follow().await;
    for node in [1, 2] {
        rig.broker.stop_node(node);
        rig.produce(node - 1, "a", 0..10);
    }
    sleep(SECOND * 120).await;
    assert!(importer.handle().progress().imports[0].outage.is_some());
    rig.broker.start_node(1, "node1:1");
    rig.broker.start_node(2, "node2:2");
    rig.settle().await;
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn a_bounded_run_outlasts_silence_and_throttling() {
    let mut rig = Rig::new(1);
    rig.produce(0, "a", 0..100);
    let (mut faults, mut throttled) =
        (vec![Action::Silence, Action::Halfway, Action::Close], 0..20);
    rig.broker.on_request(move |call| match call.api {
        ApiKey::Fetch if throttled.next().is_some() => {
            Action::reply(call, &FetchResponse::default().with_throttle_time_ms(2_000))
        }
        ApiKey::Fetch => faults.pop().unwrap_or(Action::Serve),
        _ => Action::Serve,
    });
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn brokers_with_raised_minimums_or_an_old_handshake_are_imported() {
    let versions =
        [(ApiKey::Fetch, 15..=17), (ApiKey::Metadata, 12..=12), (ApiKey::ApiVersions, 0..=0)];
    for (api, versions) in versions {
        let mut rig = Rig::new(1);
        rig.broker.set_versions(api, versions);
        rig.produce(0, "a", 0..10);
        rig.catch_up().await.unwrap();
        rig.assert_exact().await;
    }
}
