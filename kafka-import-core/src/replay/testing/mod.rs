//! For tests: a builder of record batches, and a cluster in memory that they can script.

#[cfg_attr(not(test), allow(dead_code, reason = "the fuzzer needs only a part"))]
mod batch;
#[cfg(test)]
mod broker;
mod coordinator;

pub(crate) use batch::{Batch, Codec, Record, seal};
#[cfg(test)]
pub(crate) use broker::{Action, Broker};

#[cfg(test)]
pub(crate) use super::wire::{Call, Response};
pub(crate) use coordinator::coordinate;
