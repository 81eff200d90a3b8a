//! Responses, read by a real connection. An input is a byte each for the request, its version and
//! the framing, then what the broker sends.

use std::io::Cursor;
use std::path::Path;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::messages::fetch_response::{FetchableTopicResponse, PartitionData};
use kafka_protocol::messages::metadata_response::{
    MetadataResponseBroker, MetadataResponsePartition, MetadataResponseTopic,
};
use kafka_protocol::messages::*;
use kafka_protocol::protocol::{Encodable, HeaderVersion, Request};
use tokio::runtime::{Builder, Runtime};

use super::{Connection, wire};
use crate::fuzz::{Target, files};
use crate::kafka::metadata::Metadata;

pub(crate) const RESPONSES: Target = Target { name: "responses", run, seeds };

thread_local! {
    static RUNTIME: Runtime = Builder::new_current_thread().enable_time().build().unwrap();
}

/// Reads the answer to one kind of request, in the version that the byte chooses.
type Ask = fn(Connection, u8) -> bool;

const ASKS: [Ask; 19] = [
    |to, version| ask::<FetchRequest>(to, version).is_some(),
    |to, version| ask::<MetadataRequest>(to, version).is_some_and(|it| Metadata::new(it).is_ok()),
    |mut to, _| RUNTIME.with(|runtime| runtime.block_on(to.negotiate(3))).is_ok(),
    |to, version| ask::<DeleteGroupsRequest>(to, version).is_some(),
    |to, version| ask::<DescribeGroupsRequest>(to, version).is_some(),
    |to, version| ask::<FindCoordinatorRequest>(to, version).is_some(),
    |to, version| ask::<HeartbeatRequest>(to, version).is_some(),
    |to, version| ask::<JoinGroupRequest>(to, version).is_some(),
    |to, version| ask::<LeaveGroupRequest>(to, version).is_some(),
    |to, version| ask::<ListGroupsRequest>(to, version).is_some(),
    |to, version| ask::<ListOffsetsRequest>(to, version).is_some(),
    |to, version| ask::<OffsetCommitRequest>(to, version).is_some(),
    |to, version| ask::<OffsetFetchRequest>(to, version).is_some(),
    |to, version| ask::<OffsetForLeaderEpochRequest>(to, version).is_some(),
    |to, version| ask::<SaslAuthenticateRequest>(to, version).is_some(),
    |to, version| ask::<SaslHandshakeRequest>(to, version).is_some(),
    |to, version| ask::<SyncGroupRequest>(to, version).is_some(),
    // What members of a group pass each other inside responses.
    |to, version| inner::<ConsumerProtocolSubscription>(to, version),
    |to, version| inner::<ConsumerProtocolAssignment>(to, version),
];

fn run(input: &[u8]) -> bool {
    let Some((&[request, version, framing], body)) = input.split_first_chunk() else {
        return false;
    };
    let length = (body.len() as u32 + 4).to_be_bytes();
    let sent = match framing % 2 {
        0 => [&length, &1u32.to_be_bytes(), body].concat(),
        _ => body.to_vec(),
    };
    let stream = tokio::io::join(Cursor::new(sent), tokio::io::sink());
    ASKS[usize::from(request) % ASKS.len()](Connection::new(Box::new(stream)), version)
}

fn ask<R: Request + Default>(mut connection: Connection, version: u8) -> Option<R::Response> {
    let version = i16::from(version % 32).clamp(R::VERSIONS.min, R::VERSIONS.max);
    let request = R::default();
    let exchange = connection.exchange(&request, version, Duration::ZERO);
    RUNTIME.with(|runtime| runtime.block_on(exchange)).ok()
}

fn inner<M: kafka_protocol::protocol::Decodable>(connection: Connection, version: u8) -> bool {
    let response = ask::<SyncGroupRequest>(connection, 0);
    response
        .is_some_and(|mut it| wire::decode::<M>(&mut it.assignment, (version % 4).into()).is_ok())
}

fn seeds(fixtures: &Path) -> Vec<Vec<u8>> {
    let records = Bytes::from(files(fixtures, "log").swap_remove(0)).slice(..100);
    let data = PartitionData::default().with_records(Some(records));
    let topic = FetchableTopicResponse::default().with_partitions(vec![data]);
    let fetch = FetchResponse::default().with_responses(vec![topic]);
    let topic = MetadataResponseTopic::default()
        .with_name(Some(wire::topic_name("web")))
        .with_partitions(vec![MetadataResponsePartition::default()]);
    let metadata = MetadataResponse::default()
        .with_brokers(vec![MetadataResponseBroker::default().with_host("kafka".into())])
        .with_topics(vec![topic]);
    let mut seeds = Vec::new();
    for version in 4..=13 {
        seeds.extend([seed(0, version, &fetch), seed(1, version, &metadata)]);
    }
    for request in 0..ASKS.len() as u8 {
        // Zeros are empty arrays in old versions. In new ones, a one is.
        seeds.push([&[request, 0, 0], &[0; 64][..]].concat());
        seeds.push([&[request, 0, 1, 0, 0, 0, 68, 0, 0, 0, 1], &[0; 64][..]].concat());
        seeds.push([&[request, 31, 0, 0], &[1; 64][..]].concat());
    }
    seeds
}

fn seed<M: Encodable + HeaderVersion>(request: u8, version: u8, response: &M) -> Vec<u8> {
    let mut seed = vec![request, version, 0];
    // The later header ends with a count of tagged fields.
    seed.resize(3 + M::header_version(version.into()) as usize, 0);
    wire::encode(response, version.into(), &mut seed).unwrap();
    seed
}
