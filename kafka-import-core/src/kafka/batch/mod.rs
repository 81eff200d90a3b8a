//! Record batches: checked where they are fetched ([`scan`]) and decoded where they are used
//! ([`SpanReader`]). Messages borrow from the response or from one reused buffer.

mod codec;
mod header;
mod reader;
mod record;
mod scan;
#[cfg(test)]
mod tests;

pub(crate) use codec::Scratch;
pub(crate) use header::{BatchHeader, Frame, MAGIC_AT};
pub(crate) use reader::{Cause, Item, SpanReader, Undecodable};
pub(crate) use record::Message;
pub(crate) use scan::{Aborted, OnDamage, Scan, Span, scan};
