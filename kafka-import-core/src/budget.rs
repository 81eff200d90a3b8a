//! A pool of bytes that stages reserve from before they allocate.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};

const UNIT: usize = 1024;

/// A share of the memory budget. Clones draw on the same pool, first come, first served.
#[derive(Clone, Debug)]
pub(crate) struct Budget {
    units: usize,
    free: Arc<Semaphore>,
    /// How many reservations are waiting.
    waiting: watch::Sender<usize>,
}

/// Bytes held from a [`Budget`], given back on drop.
#[derive(Debug)]
pub(crate) struct Reservation(OwnedSemaphorePermit);

impl Budget {
    pub(crate) fn new(bytes: usize) -> Self {
        let units = (bytes / UNIT).clamp(1, u32::MAX as usize);
        Self { units, free: Arc::new(Semaphore::new(units)), waiting: watch::Sender::new(0) }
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
        if let Ok(permit) = self.free.clone().try_acquire_many_owned(units as u32) {
            return Reservation(permit);
        }
        self.waiting.send_modify(|count| *count += 1);
        let _waiting = Waiting(&self.waiting);
        let permit = self.free.clone().acquire_many_owned(units as u32).await;
        Reservation(permit.expect("the semaphore is never closed"))
    }

    /// Ends when someone is waiting, so that holders of idle memory can pass it on.
    pub(crate) async fn pressure(&self) {
        let _ = self.waiting.subscribe().wait_for(|count| *count > 0).await;
    }
}

/// Counts a reservation as waiting until it is served or given up.
struct Waiting<'a>(&'a watch::Sender<usize>);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}

impl Reservation {
    /// Gives back all but `bytes`.
    pub(crate) fn shrink_to(&mut self, bytes: usize) {
        let spare = self.0.num_permits().saturating_sub(bytes.div_ceil(UNIT));
        drop(self.0.split(spare));
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[tokio::test]
    async fn pressure_lasts_for_as_long_as_someone_waits() {
        let budget = Budget::new(8 * UNIT);
        let held = budget.reserve(UNIT).await;
        assert!(budget.pressure().now_or_never().is_none());

        let mut whole = Box::pin(budget.reserve(usize::MAX));
        assert!(futures::poll!(&mut whole).is_pending());
        assert!(budget.pressure().now_or_never().is_some());

        drop(held);
        let _whole = whole.await;
        assert_eq!(budget.used(), budget.capacity());
        assert!(budget.pressure().now_or_never().is_none());
    }
}
