//! Finding a group's coordinator, and the offsets that it keeps.

use std::collections::BTreeMap;
use std::sync::Arc;

use kafka_protocol::ResponseError;
use kafka_protocol::messages::offset_commit_request::{
    OffsetCommitRequestPartition, OffsetCommitRequestTopic,
};
use kafka_protocol::messages::{
    FindCoordinatorRequest, GroupId, OffsetCommitRequest, OffsetCommitResponse, OffsetFetchRequest,
};
use kafka_protocol::protocol::Request;

use crate::kafka::Client;
use crate::kafka::metadata::Broker;
use crate::kafka::net::wire;
use crate::kafka::retry::retry;
use crate::{Error, Offset, Partition, Result};

/// A commit is stored as one batch, which brokers limit to 1 MB by default.
const COMMIT_PARTITIONS: usize = 1_500;

pub(super) fn group_id(group: &str) -> GroupId {
    GroupId(wire::text(group))
}

pub(super) fn check(code: i16, group: &str) -> Result<()> {
    wire::check(code, format_args!("group {group:?}"))
}

impl Client {
    pub(super) async fn coordinator(&self, group: &str) -> Result<Arc<Broker>> {
        let request = |_| FindCoordinatorRequest::default().with_key(wire::text(group));
        let found = self.ask_any(|broker| async move { self.call(&broker, request).await }).await?;
        check(found.error_code, group)?;
        Broker::advertised(found.node_id.0, &found.host, found.port)
            .ok_or_else(|| Error::unavailable(format!("group {group:?} has no coordinator")))
    }

    /// Calls the group's coordinator, and again if `read` finds that it has moved or is loading.
    pub(super) async fn ask_coordinator<R: Request, T>(
        &self,
        group: &str,
        build: impl Fn(i16) -> R,
        read: impl Fn(R::Response) -> Result<T>,
    ) -> Result<T> {
        retry(|| async {
            let broker = match self.take_coordinator(group) {
                Some(broker) => broker,
                None => self.coordinator(group).await?,
            };
            let outcome = read(self.call(&broker, &build).await?);
            if !outcome.as_ref().is_err_and(Error::is_transient) {
                self.keep_coordinator(group, broker);
            }
            outcome
        })
        .await
    }

    /// Every offset that the group has committed. Those of the partitions in `settled`, which is
    /// sorted, are waited for while a transaction is about to replace them; others may be left out.
    pub(crate) async fn group_offsets(
        &self,
        group: &str,
        settled: &[Partition],
    ) -> Result<BTreeMap<Partition, Offset>> {
        let request = |version| {
            let request = OffsetFetchRequest::default().with_group_id(group_id(group));
            request.with_topics(None).with_require_stable(version >= 7 && !settled.is_empty())
        };
        self.ask_coordinator(group, request, |response| {
            check(response.error_code, group)?;
            let mut offsets = BTreeMap::new();
            for topic in response.topics {
                let name: Arc<str> = topic.name.as_str().into();
                for stored in topic.partitions {
                    let partition =
                        Partition { topic: name.clone(), index: stored.partition_index };
                    let is_pending =
                        stored.error_code == ResponseError::UnstableOffsetCommit.code();
                    if is_pending && settled.binary_search(&partition).is_err() {
                        continue;
                    }
                    check(stored.error_code, group)?;
                    offsets.extend(
                        (stored.committed_offset >= 0)
                            .then_some((partition, stored.committed_offset)),
                    );
                }
            }
            Ok(offsets)
        })
        .await
    }

    /// Commits from outside the group, which Kafka allows only while it has no members.
    pub(crate) async fn commit_offsets(
        &self,
        group: &str,
        offsets: &BTreeMap<Partition, Offset>,
    ) -> Result<()> {
        let accepted = |response| {
            let code = commit_code(&response);
            match ResponseError::try_from_code(code) {
                Some(
                    ResponseError::UnknownMemberId
                    | ResponseError::IllegalGeneration
                    | ResponseError::RebalanceInProgress,
                ) => Err(Error::failed(format!(
                    "group {group:?} has members, and only they can commit its offsets"
                ))),
                _ => check(code, group),
            }
        };
        for request in commit_requests(group, offsets) {
            self.ask_coordinator(group, |_| request.clone(), accepted).await?;
        }
        Ok(())
    }
}

pub(super) fn commit_requests(
    group: &str,
    offsets: &BTreeMap<Partition, Offset>,
) -> Vec<OffsetCommitRequest> {
    Vec::from_iter(offsets)
        .chunks(COMMIT_PARTITIONS)
        .map(|chunk| commit_request(group, chunk))
        .collect()
}

fn commit_request(group: &str, offsets: &[(&Partition, &Offset)]) -> OffsetCommitRequest {
    let offsets = offsets.iter().map(|&(partition, offset)| {
        let committed =
            OffsetCommitRequestPartition::default().with_partition_index(partition.index);
        (partition, committed.with_committed_offset(*offset))
    });
    let topics = wire::by_topic(offsets).map(|(name, offsets)| {
        OffsetCommitRequestTopic::default().with_name(name).with_partitions(offsets)
    });
    OffsetCommitRequest::default()
        .with_group_id(group_id(group))
        .with_generation_id_or_member_epoch(-1)
        .with_topics(topics.collect())
}

/// The first error, other than a topic having been deleted.
pub(super) fn commit_code(response: &OffsetCommitResponse) -> i16 {
    let mut codes =
        response.topics.iter().flat_map(|topic| &topic.partitions).map(|it| it.error_code);
    codes
        .find(|code| ![0, ResponseError::UnknownTopicOrPartition.code()].contains(code))
        .unwrap_or(0)
}
