//! Consumer groups. They spread work and show lag; no guarantee rests on them.

mod admin;
mod assignor;
mod coordinator;
mod membership;
mod protocol;

pub use admin::{Group, GroupMember, GroupOffset, GroupSummary};
pub(crate) use membership::Membership;
