//! The time of day, and pauses between retries.

use std::time::Duration;

use jiff::Timestamp;

/// The time of day. Every reading of it goes through here, so that tests can move it.
pub(crate) fn now() -> Timestamp {
    #[cfg(test)]
    return simulated();
    #[cfg(not(test))]
    Timestamp::now()
}

/// Follows a paused tokio clock once that has run ahead of the real one, and never goes back.
#[cfg(test)]
fn simulated() -> Timestamp {
    use std::time::Instant;
    static START: std::sync::LazyLock<(Timestamp, Instant)> =
        std::sync::LazyLock::new(|| (Timestamp::now(), Instant::now()));
    let (time, instant) = *START;
    time + (tokio::time::Instant::now().into_std().max(Instant::now()) - instant)
}

/// Pauses that double, with jitter, from 50 ms up to 5 s.
#[derive(Debug, Default)]
pub(crate) struct Backoff {
    failures: u32,
}

impl Backoff {
    pub(crate) fn next(&mut self) -> Duration {
        let ceiling = (50u64 << self.failures.min(7)).min(5_000);
        self.failures = self.failures.saturating_add(1);
        Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling))
    }

    pub(crate) async fn wait(&mut self) {
        tokio::time::sleep(self.next()).await;
    }

    pub(crate) fn reset(&mut self) {
        self.failures = 0;
    }
}
