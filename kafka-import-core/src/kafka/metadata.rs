//! What a cluster says about its brokers and topics.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::metadata_response::MetadataResponseTopic;
use kafka_protocol::messages::{MetadataRequest, MetadataResponse};
use uuid::Uuid;

use super::net::{Address, wire};
use crate::{Partition, Result};

/// The topics that exist, of those asked about.
#[derive(Clone, Debug, Default)]
pub(crate) struct Topics {
    pub cluster_id: Option<String>,
    pub topics: BTreeMap<Arc<str>, Topic>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Topic {
    /// None before Kafka 2.8.
    pub id: Option<Uuid>,
    pub partitions: i32,
    pub internal: bool,
}

/// A broker at one address. The same broker at another address is another value.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Broker {
    /// None for a bootstrap address.
    pub id: Option<i32>,
    pub address: Address,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Leader {
    pub broker: Arc<Broker>,
    pub epoch: Option<i32>,
}

#[derive(Debug, Default)]
pub(super) struct Metadata {
    pub brokers: BTreeMap<i32, Arc<Broker>>,
    pub topics: BTreeMap<Arc<str>, Topic>,
    /// Leaderless partitions are left out.
    pub leaders: foldhash::HashMap<Partition, Leader>,
}

impl Broker {
    pub(super) fn advertised(id: i32, host: &str, port: i32) -> Option<Arc<Self>> {
        Some(Arc::new(Self { id: Some(id), address: Address::new(host, port.try_into().ok()?) }))
    }
}

impl fmt::Display for Broker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.id {
            Some(id) => write!(f, "broker {id} at {}", self.address),
            None => self.address.fmt(f),
        }
    }
}

impl Metadata {
    pub(super) fn request(names: Option<&[&str]>) -> MetadataRequest {
        let topic =
            |name: &&str| MetadataRequestTopic::default().with_name(Some(wire::topic_name(name)));
        MetadataRequest::default()
            .with_topics(names.map(|names| names.iter().map(topic).collect()))
            .with_allow_auto_topic_creation(false)
    }

    pub(super) fn new(response: MetadataResponse) -> Result<Self> {
        wire::check(response.error_code, "metadata")?;
        let brokers = response.brokers.iter().filter_map(|broker| {
            Some((
                broker.node_id.0,
                Broker::advertised(broker.node_id.0, &broker.host, broker.port)?,
            ))
        });
        let mut metadata = Self { brokers: brokers.collect(), ..Self::default() };
        response.topics.iter().try_for_each(|topic| metadata.add(topic))?;
        Ok(metadata)
    }

    fn add(&mut self, topic: &MetadataResponseTopic) -> Result<()> {
        let Some(name) = topic.name.as_ref().map(|name| Arc::<str>::from(name.as_str())) else {
            return Ok(());
        };
        match wire::check(topic.error_code, format_args!("topic {name:?}")) {
            // It is unknown or still being created; either way the others must go on.
            Err(error) if error.is_transient() && topic.partitions.is_empty() => return Ok(()),
            Err(error) if !error.is_transient() => return Err(error),
            _ => {}
        }
        for partition in &topic.partitions {
            let led = partition.error_code != ResponseError::LeaderNotAvailable.code();
            if let Some(broker) = self.brokers.get(&partition.leader_id.0).filter(|_| led) {
                let epoch = Some(partition.leader_epoch).filter(|epoch| *epoch >= 0);
                let key = Partition { topic: name.clone(), index: partition.partition_index };
                self.leaders.insert(key, Leader { broker: broker.clone(), epoch });
            }
        }
        let id = Some(topic.topic_id).filter(|id| !id.is_nil());
        let partitions = topic.partitions.len() as i32;
        self.topics.insert(name, Topic { id, partitions, internal: topic.is_internal });
        Ok(())
    }
}

pub(super) fn topics_of<'a>(partitions: impl IntoIterator<Item = &'a Partition>) -> Vec<&'a str> {
    let names: BTreeSet<&str> = partitions.into_iter().map(|partition| &*partition.topic).collect();
    names.into_iter().collect()
}
