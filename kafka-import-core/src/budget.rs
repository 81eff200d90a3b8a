//! A pool of bytes that stages reserve from before they allocate.

use std::sync::Arc;

use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};

const UNIT: usize = 1024;

/// A share of the memory budget. Clones draw on the same pool, first come, first served.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    units: usize,
    free: Arc<Semaphore>,
    pressure: Arc<Notify>,
}

/// Bytes held from a [`Budget`], given back on drop.
#[derive(Debug)]
pub(crate) struct Reservation(OwnedSemaphorePermit);

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let units = (bytes / UNIT).clamp(1, u32::MAX as usize);
        Self { units, free: Arc::new(Semaphore::new(units)), pressure: Arc::default() }
    }

    pub(crate) fn capacity(&self) -> usize {
        self.units * UNIT
    }

    pub(crate) fn used(&self) -> usize {
        (self.units - self.free.available_permits()) * UNIT
    }

    /// Waits for `bytes`. More than the whole pool waits for all of it, so that it runs alone.
    pub(crate) async fn reserve(&self, bytes: usize) -> Reservation {
        let units = bytes.div_ceil(UNIT).min(self.units);
        if self.free.available_permits() < units {
            self.pressure.notify_waiters();
        }
        let permit = self.free.clone().acquire_many_owned(units as u32).await;
        Reservation(permit.expect("the semaphore is never closed"))
    }

    /// Ends when someone next has to wait, so that holders of idle memory can pass it on.
    pub(crate) async fn pressure(&self) {
        self.pressure.notified().await;
    }
}

impl Reservation {
    /// Gives back all but `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        let spare = self.0.num_permits().saturating_sub(bytes.div_ceil(UNIT));
        drop(self.0.split(spare));
    }
}
