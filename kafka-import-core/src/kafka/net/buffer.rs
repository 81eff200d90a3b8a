//! Buffers for responses. Large ones are reused: fresh pages cost more than filling them does.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use bytes::Bytes;

use crate::budget::{Budget, Reservation};
use crate::units::{KIB, MIB};
use crate::{Error, Result, Size};

/// What the whole process may keep idle, outside any budget.
const IDLE_BYTES: usize = 24 * MIB;
/// The allocator reuses anything smaller by itself.
const POOLED_FROM: usize = 256 * KIB;

static IDLE: Mutex<VecDeque<Vec<u8>>> = Mutex::new(VecDeque::new());

/// Room for one response, charged to a budget for as long as any slice of it lives.
pub(in crate::kafka) struct Buffer {
    pub(super) bytes: Vec<u8>,
    reservation: Option<Reservation>,
}

impl Buffer {
    /// For a reply that is decoded and dropped at once.
    pub(super) fn unbudgeted(length: usize) -> Result<Self> {
        Ok(Self { bytes: allocate(length)?, reservation: None })
    }

    pub(in crate::kafka) async fn reserve(budget: &Budget, length: usize) -> Result<Self> {
        let slack = if (POOLED_FROM..IDLE_BYTES).contains(&length) { length / 4 } else { 0 };
        let mut reservation = budget.reserve(length + slack).await;
        let reused = {
            let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
            let fits = |bytes: &Vec<u8>| (length..=length + slack).contains(&bytes.capacity());
            idle.iter().rposition(fits).and_then(|index| idle.remove(index))
        };
        // A little extra lets the next response fit too, though it is seldom the same size.
        let bytes = reused.map_or_else(|| allocate(length + slack / 4), Ok)?;
        reservation.shrink_to(bytes.capacity());
        Ok(Self { bytes, reservation: Some(reservation) })
    }

    pub(super) fn freeze(self) -> Bytes {
        Bytes::from_owner(self)
    }
}

fn allocate(length: usize) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    bytes
        .try_reserve_exact(length)
        .map_err(|_| Error::failed(format!("no memory for a reply of {}", Size(length as u64))))?;
    Ok(bytes)
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        if self.reservation.is_some() && (POOLED_FROM..=IDLE_BYTES).contains(&self.bytes.capacity())
        {
            self.bytes.clear();
            let mut idle = IDLE.lock().unwrap_or_else(PoisonError::into_inner);
            idle.push_back(std::mem::take(&mut self.bytes));
            while idle.iter().map(Vec::capacity).sum::<usize>() > IDLE_BYTES {
                idle.pop_front();
            }
        }
    }
}
