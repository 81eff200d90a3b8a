//! A coordinator for groups of one member, which keeps nothing.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::join_group_response::JoinGroupResponseMember;
use kafka_protocol::messages::{
    ApiKey, FindCoordinatorResponse, HeartbeatResponse, JoinGroupRequest, JoinGroupResponse,
    LeaveGroupResponse, OffsetCommitResponse, OffsetFetchResponse, SyncGroupRequest,
    SyncGroupResponse,
};

use super::{Action, Broker, Call};

impl Broker {
    /// Offers the group APIs and answers them with [`coordinate`], until the next `on_request`.
    pub(crate) fn serve_groups(&self) {
        for (api, newest) in [
            (ApiKey::FindCoordinator, 3),
            (ApiKey::JoinGroup, 9),
            (ApiKey::SyncGroup, 5),
            (ApiKey::Heartbeat, 4),
            (ApiKey::LeaveGroup, 2),
            (ApiKey::OffsetCommit, 8),
            (ApiKey::OffsetFetch, 7),
        ] {
            self.set_versions(api, 0..=newest);
        }
        self.on_request(coordinate);
    }
}

/// Node 1 coordinates every group. Other requests are served as usual.
pub(crate) fn coordinate(call: &Call) -> Action {
    match call.api {
        ApiKey::FindCoordinator => {
            let found = FindCoordinatorResponse::default().with_node_id(1.into());
            Action::reply(call, &found.with_host("node1".into()).with_port(9092))
        }
        ApiKey::JoinGroup => Action::reply(call, &join(call.request().unwrap())),
        ApiKey::SyncGroup => {
            let share = call.request::<SyncGroupRequest>().unwrap().assignments.remove(0);
            Action::reply(call, &SyncGroupResponse::default().with_assignment(share.assignment))
        }
        ApiKey::Heartbeat => Action::reply(call, &HeartbeatResponse::default()),
        ApiKey::LeaveGroup => Action::reply(call, &LeaveGroupResponse::default()),
        ApiKey::OffsetCommit => Action::reply(call, &OffsetCommitResponse::default()),
        ApiKey::OffsetFetch => Action::reply(call, &OffsetFetchResponse::default()),
        _ => Action::Serve,
    }
}

fn join(mut request: JoinGroupRequest) -> JoinGroupResponse {
    let response = JoinGroupResponse::default().with_member_id("member".into());
    if request.member_id.is_empty() {
        return response.with_error_code(ResponseError::MemberIdRequired.code());
    }
    let member = JoinGroupResponseMember::default()
        .with_member_id(request.member_id)
        .with_metadata(request.protocols.remove(0).metadata);
    response.with_generation_id(1).with_members(vec![member])
}
