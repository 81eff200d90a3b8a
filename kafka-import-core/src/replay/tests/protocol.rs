use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_for_leader_epoch_request::{
    OffsetForLeaderPartition, OffsetForLeaderTopic,
};
use kafka_protocol::messages::{ApiVersionsResponse, OffsetForLeaderEpochRequest};
use tokio::time::Instant;

use super::*;

fn broker(partitions: usize) -> testing::Broker {
    let broker = testing::Broker::new();
    broker.create_topic("web", partitions);
    broker
}

#[tokio::test]
async fn newer_client_is_told_the_versions_in_the_v0_layout() {
    let request = [0, 18, 0, 99, 0, 0, 0, 1, 0xff, 0xff, 0];
    let mut reply = Wire::to(&broker(1)).exchange(&request).await.split_off(4);
    let response = ApiVersionsResponse::decode(&mut reply, 0).unwrap();
    assert_eq!(response.error_code, ResponseError::UnsupportedVersion.code());
    assert_eq!(response.api_keys.len(), 5);
}

#[tokio::test]
async fn every_advertised_version_is_served() {
    let dir = tempfile::tempdir().unwrap();
    write(dir.path(), &segment(0), five().encode(0, 3));
    let mut wire = Wire::open(dir.path());
    for version in 4..=12 {
        let response = wire.ask(&fetch(&web(), 0, 1), version).await;
        assert_eq!(response.responses[0].partitions[0].records, Some(five().encode(0, 3)));
    }
    for version in 0..=12 {
        let all = MetadataRequest::default().with_topics((version == 0).then(Vec::new));
        let topics = wire.ask(&all, version).await.topics;
        assert!(topics[0].topic_id.is_nil() && topics[0].partitions.len() == 1);
    }
}

#[tokio::test]
async fn only_the_first_batch_of_a_response_exceeds_its_size() {
    let broker = broker(2);
    for index in [0, 0, 1, 1] {
        broker.append("web", index, &five());
    }
    let len = five().encode(0, 0).len();
    let mut wire = Wire::to(&broker);
    for (each, all, sizes) in [
        (1, 9999, [len, 0]),
        (9999, 1, [len, 0]),
        (len + 9, 9999, [len + 9; 2]),
        (9999, 3 * len, [2 * len, len]),
    ] {
        let mut request = fetch(&web(), 2, each as i32).with_max_bytes(all as i32);
        let second = request.topics[0].partitions[0].clone().with_partition(1);
        request.topics[0].partitions.push(second);
        let partitions = wire.ask(&request, 12).await.responses.remove(0).partitions;
        assert!(partitions.into_iter().map(|data| data.records.unwrap().len()).eq(sizes));
    }
}

#[tokio::test(start_paused = true)]
async fn fetch_waits_for_records_or_its_deadline() {
    let broker = broker(1);
    let mut wire = Wire::to(&broker);
    let request = fetch(&web(), 0, 1000).with_min_bytes(1).with_max_wait_ms(500);
    let start = Instant::now();
    assert!(wire.fetch(&request).await.records.unwrap().is_empty());
    assert_eq!(start.elapsed(), Duration::from_millis(500));
    let (data, _) = tokio::join!(wire.fetch(&request), async {
        tokio::time::sleep(Duration::from_millis(100)).await;
        broker.append("web", 0, &five())
    });
    assert_eq!((data.high_watermark, start.elapsed()), (5, Duration::from_millis(600)));
    let beyond = wire.fetch(&fetch(&web(), 6, 1000)).await;
    assert_eq!(beyond.error_code, ResponseError::OffsetOutOfRange.code());
}

#[tokio::test]
async fn open_transaction_holds_the_stable_offset() {
    let dir = tempfile::tempdir().unwrap();
    let [first, second] = [1, 2].map(|producer| five().transaction(producer));
    write(dir.path(), &segment(0), log_of(0, &[first, five(), second, Batch::abort(1), five()]));
    let mut wire = Wire::open(dir.path());
    let data = wire.fetch(&fetch(&web(), 0, 9999)).await;
    assert_eq!((data.last_stable_offset, data.high_watermark), (10, 21));
    assert_eq!(wire.contents(&web(), 9999).await.0, [5, 6, 7, 8, 9]);
    let uncommitted = wire.fetch(&fetch(&web(), 16, 9999).with_isolation_level(0)).await;
    assert_eq!(uncommitted.records, Some(five().encode(16, 0)));
}

#[tokio::test]
async fn time_finds_the_first_message_that_reaches_it() {
    let dir = tempfile::tempdir().unwrap();
    let at = |times: [i64; 3]| {
        Batch::new(times.map(|millis| Record::new("").millis(millis))).codec(Codec::Zstd)
    };
    write(dir.path(), &segment(0), log_of(0, &[at([10, 30, 20])]));
    write(dir.path(), &segment(3), log_of(3, &[at([5, -1, 40]), at([50, 60, 70])]));
    let mut wire = Wire::open(dir.path());
    for (millis, offset) in [(0, 0), (10, 0), (20, 1), (31, 5), (60, 7), (71, -1)] {
        assert_eq!(wire.offset(&web(), millis).await, offset, "at {millis}");
    }
}

#[tokio::test]
async fn truncation_shows_in_both_epoch_checks() {
    let broker = broker(1);
    broker.append("web", 0, &five());
    broker.append("web", 0, &five());
    broker.truncate("web", 0, 5);
    assert_eq!(broker.append("web", 0, &Batch::of(["new"; 9])), 5..14);
    let mut wire = Wire::to(&broker);
    let mut request = fetch(&web(), 10, 1000);
    request.topics[0].partitions[0].last_fetched_epoch = 0;
    let diverging = wire.fetch(&request).await.diverging_epoch;
    assert_eq!((diverging.epoch, diverging.end_offset), (0, 5));
    for (epoch, end) in [(0, 5), (1, 14), (2, -1)] {
        let asked = OffsetForLeaderPartition::default().with_leader_epoch(epoch);
        let topic =
            OffsetForLeaderTopic::default().with_topic(name(&web())).with_partitions(vec![asked]);
        let response =
            wire.ask(&OffsetForLeaderEpochRequest::default().with_topics(vec![topic]), 4).await;
        assert_eq!(response.topics[0].partitions[0].end_offset, end);
    }
}

#[tokio::test]
async fn loopback_port_is_the_one_advertised() {
    let address = broker(1).listen().await;
    let mut socket = tokio::net::TcpStream::connect(&address).await.unwrap();
    let (near, mut far) = tokio::io::duplex(4096);
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut socket, &mut far).await });
    let node = Wire(near).ask(&MetadataRequest::default(), 12).await.brokers.remove(0);
    assert_eq!(format!("{}:{}", node.host, node.port), address);
}
