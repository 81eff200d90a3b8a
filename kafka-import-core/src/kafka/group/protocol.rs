//! Subscriptions and assignments in the encoding that Kafka's own tools read.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::{
    ConsumerProtocolAssignment, ConsumerProtocolSubscription, TopicName,
    consumer_protocol_assignment, consumer_protocol_subscription,
};
use kafka_protocol::protocol::{Decodable, Encodable, Message};

use crate::kafka::net::wire;
use crate::{Partition, Result};

pub(super) const PROTOCOL_TYPE: &str = "consumer";
/// Our own name, since members state partition counts where other assignors keep other things.
pub(super) const ASSIGNOR: &str = "kimport-sticky";
/// The first version that has the generation.
const VERSION: i16 = 2;
/// A member that claims to read more is not believed.
const MAX_PARTITIONS: i64 = 1_000_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(super) struct Subscription {
    /// With their numbers of partitions, as this member knows them.
    pub topics: BTreeMap<Arc<str>, i32>,
    pub owned: BTreeSet<Partition>,
    /// When it was given `owned`.
    pub generation: i32,
}

impl Subscription {
    pub(super) fn encode(&self) -> Result<Bytes> {
        let counts: Vec<u8> = self.topics.values().flat_map(|count| count.to_be_bytes()).collect();
        let owned = by_topic(&self.owned).map(|(topic, indexes)| {
            consumer_protocol_subscription::TopicPartition::default()
                .with_topic(topic)
                .with_partitions(indexes)
        });
        encode(
            &ConsumerProtocolSubscription::default()
                .with_topics(self.topics.keys().map(|topic| wire::text(topic)).collect())
                .with_user_data(Some(counts.into()))
                .with_owned_partitions(owned.collect())
                .with_generation_id(self.generation),
        )
    }

    pub(super) fn decode(bytes: Bytes) -> Option<Self> {
        let stated: ConsumerProtocolSubscription = decode(bytes)?;
        let mut counts = stated.user_data?;
        let counted = |topic: &str| Some((Arc::from(topic), counts.try_get_i32().ok()?.max(0)));
        let topics: BTreeMap<_, _> =
            stated.topics.iter().map(|it| it.as_str()).map(counted).collect::<Option<_>>()?;
        let owned =
            stated.owned_partitions.iter().flat_map(|it| partitions(&it.topic, &it.partitions));
        let believable = topics.values().copied().map(i64::from).sum::<i64>() <= MAX_PARTITIONS;
        believable.then(|| Self {
            topics,
            owned: owned.collect(),
            generation: stated.generation_id,
        })
    }

    pub(super) fn covers(&self, partition: &Partition) -> bool {
        self.topics
            .get(&partition.topic)
            .is_some_and(|count| (0..*count).contains(&partition.index))
    }
}

pub(super) fn encode_assignment(partitions: &BTreeSet<Partition>) -> Result<Bytes> {
    let assigned = by_topic(partitions).map(|(topic, indexes)| {
        consumer_protocol_assignment::TopicPartition::default()
            .with_topic(topic)
            .with_partitions(indexes)
    });
    encode(&ConsumerProtocolAssignment::default().with_assigned_partitions(assigned.collect()))
}

/// Empty if it cannot be read: a member has no assignment at all during a rebalance.
pub(super) fn decode_assignment(bytes: Bytes) -> BTreeSet<Partition> {
    let stated: ConsumerProtocolAssignment = decode(bytes).unwrap_or_default();
    stated.assigned_partitions.iter().flat_map(|it| partitions(&it.topic, &it.partitions)).collect()
}

fn by_topic(partitions: &BTreeSet<Partition>) -> impl Iterator<Item = (TopicName, Vec<i32>)> {
    wire::by_topic(partitions.iter().map(|partition| (partition, partition.index)))
}

fn partitions(topic: &str, indexes: &[i32]) -> impl Iterator<Item = Partition> {
    let topic: Arc<str> = topic.into();
    indexes.iter().map(move |&index| Partition { topic: topic.clone(), index })
}

fn encode(message: &impl Encodable) -> Result<Bytes> {
    let mut bytes = VERSION.to_be_bytes().to_vec();
    wire::encode(message, VERSION, &mut bytes).map(|()| bytes.into())
}

/// Later versions only add fields at the end.
fn decode<M: Decodable + Message>(mut bytes: Bytes) -> Option<M> {
    let version = bytes.try_get_i16().ok()?.min(M::VERSIONS.max);
    wire::decode(&mut bytes, version).ok()
}
