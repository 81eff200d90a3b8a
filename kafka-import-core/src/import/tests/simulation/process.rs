//! One simulated process, with a connection to the store of its own.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use fastrand::Rng;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;

use crate::import::tests::rig::{APP, SECOND, start};
use crate::logstore::testing::{Fault, Faulty, Gate, Op};
use crate::replay::testing::Broker;
use crate::{Config, Handle, Logstore, Progress, Result, Until};

const OPS: [Op; 4] = [Op::Put, Op::Get, Op::List, Op::Delete];

pub(super) struct Process {
    files: Faulty,
    /// Set once an importer has started.
    handle: Arc<OnceLock<Handle>>,
    /// The store of a process that is no importer.
    store: Option<Logstore>,
    until: Option<Until>,
    task: Option<AbortOnDropHandle<()>>,
}

impl Process {
    pub(super) fn importer(files: Faulty, config: &Config, broker: &Broker, until: Until) -> Self {
        let (handle, config, broker) = (Arc::new(OnceLock::new()), config.clone(), broker.clone());
        let (started, connection) = (handle.clone(), files.clone());
        let task = tokio::spawn(async move {
            // An outage or a missing topic at the start is an error, after which a user tries again.
            let importer = loop {
                match start(&config, &broker, &connection, until).await {
                    Ok(importer) => break importer,
                    Err(error) if error.is_transient() => {}
                    Err(error) => assert!(error.to_string().contains("does not exist"), "{error}"),
                }
                sleep(SECOND / 4).await;
            };
            started.get_or_init(|| importer.handle());
            if let Err(error) = importer.wait().await {
                assert!(until == Until::CaughtUp && error.is_transient(), "{error}");
            }
        });
        let task = Some(AbortOnDropHandle::new(task));
        Self { files, handle, store: None, until: Some(until), task }
    }

    /// Runs `job` on the store. It may fail only for want of an answer.
    pub(super) fn tool<F>(files: Faulty, job: impl FnOnce(Logstore) -> F) -> Self
    where
        F: Future<Output = Result<()>> + Send + 'static,
    {
        let store = files.handle();
        let job = job(store.clone());
        let task = tokio::spawn(async move {
            job.await.unwrap_or_else(|error| assert!(error.is_transient(), "{error}"));
        });
        let task = Some(AbortOnDropHandle::new(task));
        Self { files, handle: Arc::default(), store: Some(store), until: None, task }
    }

    pub(super) fn is_alive(&self) -> bool {
        self.task.is_some()
    }

    pub(super) fn is_importer(&self) -> bool {
        self.until.is_some()
    }

    pub(super) fn store(&self) -> Option<&Logstore> {
        self.store.as_ref().or_else(|| self.handle.get()?.logstore(APP))
    }

    pub(super) fn progress(&self) -> Option<Progress> {
        self.handle.get().map(Handle::progress)
    }

    /// The logs that it has reported as committed.
    pub(super) fn claimed(&self) -> u64 {
        self.progress().map_or(0, |progress| progress.total().logs)
    }

    /// Passes on its failure, if it has ended.
    pub(super) async fn reap(&mut self) {
        if let Some(task) = self.task.take_if(|task| task.is_finished()) {
            task.await.expect("a process failed");
        }
    }

    /// As `kill -9`: no further request reaches the store.
    pub(super) fn kill(&mut self) {
        self.files.heal();
        OPS.into_iter().for_each(|op| self.files.always(op, "", Fault::Pause(Gate::default())));
        self.task = None;
    }

    pub(super) fn stop(&self) {
        self.handle.get().into_iter().for_each(Handle::stop);
    }

    /// Whether it is an importer that never ends by itself.
    pub(super) fn follows(&self) -> bool {
        self.until == Some(Until::Stopped)
    }

    /// Holds its next request of some kind, before or after the store carries it out.
    pub(super) fn pause(&self, rng: &mut Rng) -> Gate {
        let places = [
            (Op::Put, "data/"),
            (Op::Put, "data/"),
            (Op::Put, "data/"),
            (Op::Put, "_delta_log/0"),
            (Op::Put, "_delta_log/0"),
            (Op::Put, "checkpoint"),
            (Op::Get, "_delta_log/0"),
            (Op::Get, "_delta_log/0"),
            (Op::Get, "data/"),
            (Op::List, "_delta_log"),
            (Op::List, "data"),
            (Op::Delete, ""),
        ];
        let ((op, path), gate) = (rng.choice(places).unwrap(), Gate::default());
        let fault = if rng.bool() { Fault::Pause } else { Fault::PauseReply };
        self.files.once(op, path, fault(gate.clone()));
        gate
    }

    /// Makes the reply to its next commit a doubtful one.
    pub(super) fn doubt(&self, rng: &mut Rng) {
        let late = Fault::Late(Duration::from_millis(rng.u64(..8000)));
        let fault = rng.choice([Fault::LoseReply, Fault::SavedThenRefused, late]).unwrap();
        self.files.once(Op::Put, "_delta_log/0", fault);
    }

    pub(super) fn heal(&self) {
        if self.is_alive() {
            self.files.heal();
        }
    }
}
