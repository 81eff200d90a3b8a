//! For tests: a builder of record batches, and a cluster in memory that they can script.

mod batch;
mod broker;
mod coordinator;

pub(crate) use batch::{Batch, Codec, Record, seal};
pub(crate) use broker::{Action, Broker};

pub(crate) use super::wire::{Call, Response};
pub(crate) use coordinator::coordinate;
