//! Which topics and partitions a run reads, from where and how far.

use kafka_protocol::ResponseError;
use tokio::time::Instant;

use super::rig::*;
use crate::replay::testing::{Batch, Response};
use crate::{ErrorKind, Partition, Size, Start};

#[tokio::test(start_paused = true)]
async fn latest_is_resolved_once_and_new_partitions_and_topics_lose_nothing() {
    let mut rig = Rig::new(1);
    (rig.import().start, rig.import().topic_pattern) = (Start::Latest, Some("app-.*".into()));
    rig.broker.append(APP, 0, &Batch::of(["before the start"]));
    drop(rig.follow().await);
    rig.produce(0, "a", 0..10);
    rig.broker.create_topic(APP, 2);
    rig.produce(1, "b", 0..5);
    let _importer = rig.follow().await;
    rig.settle().await;
    assert_eq!(rig.assert_exact().await.len(), 15);

    let made = Instant::now();
    rig.broker.create_topic(APP, 3);
    rig.produce(2, "c", 0..5);
    rig.broker.create_topic("app-new", 1);
    rig.append_to(Partition { topic: "app-new".into(), index: 0 }, &Batch::of(["d"]));
    rig.settle().await;
    assert!(made.elapsed() < SECOND * 15);
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn a_misspelt_topic_is_refused_with_the_near_name() {
    let mut rig = Rig::new(1);
    rig.broker.create_topic("orders", 1);
    rig.import().topics = vec!["ordres".into()];
    let error = rig.catch_up().await.unwrap_err();
    assert!(error.to_string().contains("did you mean \"orders\"?"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_partition_that_could_fill_every_response_does_not_starve_the_rest() {
    let mut rig = Rig::new(50);
    rig.config.memory = Size::mib(16);
    (0..40).for_each(|_| rig.append(0, &Batch::of(["x".repeat(100_000)])));
    (1..50).for_each(|index| rig.produce(index, "a", 0..1));
    rig.catch_up().await.unwrap();
    let logs = rig.assert_exact().await;
    assert_eq!(logs.last().unwrap().partition, Some(0));
}

#[tokio::test(start_paused = true)]
async fn a_bounded_run_stops_at_an_open_transaction() {
    let mut rig = Rig::new(1);
    rig.produce(0, "a", 0..3);
    let open = Batch::of(["open"]).transaction(7);
    rig.broker.append(APP, 0, &open);
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
    assert_eq!(rig.position(0).await, 3);

    rig.expect(partition(0), 3, &open);
    rig.broker.append(APP, 0, &Batch::commit(7));
    rig.catch_up().await.unwrap();
    rig.assert_exact().await;
}

#[tokio::test(start_paused = true)]
async fn one_failing_import_does_not_stop_the_others() {
    let mut rig = Rig::new(1);
    rig.broker.create_topic("secret", 1);
    let mut denied = rig.import().clone();
    denied.topics = vec!["secret".into()];
    rig.config.imports.insert("denied".into(), denied);
    let secret = rig.broker.topic_id("secret");
    rig.broker.on_response(move |_, response| {
        let Response::Fetch(fetch) = response else { return };
        for topic in fetch.responses.iter_mut().filter(|topic| topic.topic_id == secret) {
            topic.partitions[0].error_code = ResponseError::TopicAuthorizationFailed.code();
        }
    });
    let importer = rig.follow().await;
    wait_until(async || importer.handle().progress().imports[1].failure().is_some()).await;
    rig.produce(0, "a", 0..10);
    rig.settle().await;
    rig.assert_exact().await;
    importer.handle().stop();
    let error = finish(importer).await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert!(error.to_string().starts_with("import denied: secret/0"), "{error}");
}
