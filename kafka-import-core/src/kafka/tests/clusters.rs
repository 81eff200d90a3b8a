//! Brokers that move, stop, stall and throttle.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_response::PartitionData;
use kafka_protocol::messages::{FetchRequest, FetchResponse};
use tokio::time::Instant;

use super::*;
use crate::ErrorKind;
use crate::replay::testing::{Action, Call, Response};

pub(super) fn edit_fetches(
    broker: &Broker,
    mut edit: impl FnMut(&Call, &mut PartitionData) + Send + 'static,
) {
    broker.on_response(move |call, response| {
        let Response::Fetch(fetch) = response else { return };
        fetch
            .responses
            .iter_mut()
            .flat_map(|topic| &mut topic.partitions)
            .for_each(|data| edit(call, data));
    });
}

#[tokio::test(start_paused = true)]
async fn a_partition_without_a_leader_waits_while_the_others_go_on() {
    for old in [false, true] {
        let broker = cluster(2, 2);
        if old {
            age(&broker);
        }
        produce(&broker, 0, "a", 0..20);
        let mut reader = Reader::follow(&broker).await;
        reader.reach(0, 20).await;
        edit_fetches(&broker, |_, data| {
            if data.error_code != 0 {
                data.error_code = ResponseError::UnknownTopicOrPartition.code();
            }
        });
        broker.set_leader(TOPIC, 0, None);
        produce(&broker, 0, "a", 20..40);
        produce(&broker, 1, "b", 0..10);
        assert_eq!(reader.reach(1, 10).await, values("b", 0..10));
        reader.stays_quiet(Duration::from_secs(5)).await;
        assert_eq!(reader.consumer.watermarks().outage().unwrap(), "app/0 has no leader");

        broker.set_leader(TOPIC, 0, Some(2));
        assert_eq!(reader.reach(0, 40).await, values("a", 0..40));
        assert_eq!(reader.consumer.watermarks().outage(), None);
    }
}

#[tokio::test(start_paused = true)]
async fn brokers_that_come_back_on_new_ports_after_an_hour_are_found() {
    let broker = cluster(2, 2);
    let mut reader = Reader::follow(&broker).await;
    produce(&broker, 1, "a", 0..10);
    reader.reach(1, 10).await;
    broker.stop_node(1);
    broker.stop_node(2);
    reader.stays_quiet(Duration::from_secs(3600)).await;
    assert!(reader.consumer.watermarks().outage().unwrap().contains("cannot be reached"));
    broker.start_node(1, "node1:1");
    broker.start_node(2, "node2:2");
    produce(&broker, 1, "a", 10..20);
    assert_eq!(reader.reach(1, 20).await, values("a", 0..20));
}

#[tokio::test(start_paused = true)]
async fn another_cluster_at_the_same_address_stops_it() {
    let broker = cluster(1, 1);
    produce(&broker, 0, "a", 0..10);
    let mut reader = Reader::follow(&broker).await;
    reader.reach(0, 10).await;
    broker.stop_node(1);
    reader.stays_quiet(Duration::from_secs(1)).await;
    broker.set_cluster_id("other");
    broker.start_node(1, "node1:9092");
    produce(&broker, 0, "foreign", 10..20);
    let error = reader.step().await.unwrap_err();
    assert!(error.to_string().contains("another cluster"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_broker_that_goes_silent_is_dialled_again_and_nothing_repeats() {
    let broker = cluster(1, 1);
    produce(&broker, 0, "a", 0..100);
    let mut faults =
        vec![Action::Silence, Action::Serve, Action::Halfway, Action::Serve, Action::Close];
    broker.on_request(move |call| match call.api {
        ApiKey::Fetch => faults.pop().unwrap_or(Action::Serve),
        _ => Action::Serve,
    });
    let options = ConsumerOptions { fetch_bytes: 500, ..options() };
    let mut reader = Reader::with(connect(&broker).await.unwrap(), options).start().await;
    assert_eq!(reader.reach(0, 100).await, values("a", 0..100));
    assert!(broker.calls(ApiKey::Fetch).len() > 5);
}

#[tokio::test(start_paused = true)]
async fn a_throttled_fetch_is_waited_out_and_is_not_the_end() {
    let broker = cluster(1, 1);
    produce(&broker, 0, "a", 0..10);
    let mut throttled = 0..20;
    broker.on_request(move |call| match call.api {
        ApiKey::Fetch if throttled.next().is_some() => {
            Action::reply(call, &FetchResponse::default().with_throttle_time_ms(2_000))
        }
        _ => Action::Serve,
    });
    let (mut reader, started) = (Reader::new(&broker).await, Instant::now());
    reader.assign(0..1, Position::default(), Some(10)).await;
    assert_eq!(reader.reach(0, 10).await, values("a", 0..10));
    assert!(started.elapsed() >= Duration::from_secs(40));
}

#[tokio::test(start_paused = true)]
async fn an_acl_that_is_taken_away_is_fatal() {
    let broker = cluster(1, 1);
    edit_fetches(&broker, |_, data| {
        data.error_code = ResponseError::TopicAuthorizationFailed.code()
    });
    let error = Reader::follow(&broker).await.step().await.unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Denied);
    assert!(error.to_string().starts_with("app/0: an ACL"), "{error}");
}

#[tokio::test(start_paused = true)]
async fn a_near_replica_is_used_until_it_fails() {
    // The metadata names node 1 as the leader, and node 2 stands for its replica.
    let broker = cluster(2, 1);
    broker.set_leader(TOPIC, 0, Some(2));
    produce(&broker, 0, "a", 0..10);
    broker.on_response(|call, response| match response {
        Response::Metadata(metadata) => {
            metadata.topics.iter_mut().for_each(|topic| topic.partitions[0].leader_id = 1.into());
        }
        Response::Fetch(fetch)
            if call.node == 1 && *call.request::<FetchRequest>().unwrap().rack_id == *"east" =>
        {
            fetch.responses[0].partitions[0] =
                PartitionData::default().with_preferred_read_replica(2.into());
        }
        _ => {}
    });
    let config = ConnectionConfig { rack: Some("east".into()), ..config(&broker) };
    let client = Client::connect_with(&config, "web", broker.dial()).await.unwrap();
    let mut reader = Reader::with(client, options()).start().await;
    reader.reach(0, 10).await;

    broker.stop_node(2);
    broker.set_leader(TOPIC, 0, Some(1));
    produce(&broker, 0, "a", 10..20);
    assert_eq!(reader.reach(0, 20).await, values("a", 0..20));
}
