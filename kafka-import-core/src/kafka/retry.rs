//! How long a single call outlasts failures that pass.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::Result;
use crate::clock::Backoff;

/// How long a single call goes on starting new attempts.
const RETRY_TIME: Duration = Duration::from_secs(3);

pub(super) struct Retries {
    deadline: Instant,
    backoff: Backoff,
}

impl Retries {
    pub(super) fn start() -> Self {
        Self { deadline: Instant::now() + RETRY_TIME, backoff: Backoff::default() }
    }

    /// Pauses before another attempt. False, at once, if there is no time for one.
    pub(super) async fn again(&mut self) -> bool {
        let pause = self.backoff.next();
        let in_time = Instant::now() + pause < self.deadline;
        if in_time {
            sleep(pause).await;
        }
        in_time
    }
}

/// Tries again for a few seconds while the failure is one that passes.
pub(super) async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut retries = Retries::start();
    loop {
        match attempt().await {
            Err(error) if error.is_transient() && retries.again().await => {}
            outcome => return outcome,
        }
    }
}
