//! A handle on one cluster: finds its brokers and makes single calls to them.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use foldhash::HashMap;
use kafka_protocol::messages::MetadataResponse;
use kafka_protocol::protocol::Request;
use tokio::time::Instant;

use super::ConnectionConfig;
use super::metadata::{Broker, Metadata, Topics};
use super::net::{Connection, Connector, Dial, first_to_succeed};
use crate::clock::Backoff;
use crate::{Error, ErrorKind, Result};

/// How long a single call goes on starting new attempts.
const RETRY_TIME: Duration = Duration::from_secs(3);
/// The head start that each broker has over the next when any of them could answer.
const STAGGER: Duration = Duration::from_secs(1);
/// Brokers tried beyond the bootstrap addresses, so that a large cluster fails as soon as a small one.
const SPARE_BROKERS: usize = 3;
/// Load balancers drop idle connections without a word, so an older one is not trusted.
pub(super) const IDLE_TIME: Duration = Duration::from_secs(30);
/// How long a broker that once let us in may refuse, as it does while it starts or a secret rotates.
const GRACE: Duration = Duration::from_secs(10);

/// Clones share connections and credentials.
#[derive(Clone)]
pub(crate) struct Client(Arc<Inner>);

struct Inner {
    config: ConnectionConfig,
    import: String,
    connector: Connector,
    bootstrap: Vec<Arc<Broker>>,
    cluster_id: OnceLock<String>,
    known: Mutex<Known>,
}

#[derive(Default)]
struct Known {
    /// Asked first, since brokers learn news at different times and changing them could undo some.
    informant: Option<Arc<Broker>>,
    brokers: Vec<Arc<Broker>>,
    idle: HashMap<Broker, (Connection, Instant)>,
    /// Brokers that have let us in, and since when they have refused to.
    admitted: HashMap<Broker, Option<Instant>>,
}

impl Client {
    /// `import` is only named in remedies.
    pub(crate) async fn connect(config: &ConnectionConfig, import: &str) -> Result<Self> {
        Self::start(config, import, None).await
    }

    pub(crate) async fn connect_with(
        config: &ConnectionConfig,
        import: &str,
        dial: Dial,
    ) -> Result<Self> {
        Self::start(config, import, Some(dial)).await
    }

    async fn start(config: &ConnectionConfig, import: &str, dial: Option<Dial>) -> Result<Self> {
        config.check()?;
        let seed = |text: &String| Ok(Arc::new(Broker { id: None, address: text.parse()? }));
        let client = Self(Arc::new(Inner {
            config: config.clone(),
            import: import.to_owned(),
            connector: Connector::new(config, dial)?,
            bootstrap: config.brokers.iter().map(seed).collect::<Result<_>>()?,
            cluster_id: OnceLock::new(),
            known: Mutex::default(),
        }));
        retry(|| client.metadata(Some(&[]))).await?;
        Ok(client)
    }

    /// Fresh metadata of the named topics, or of all. Missing ones are left out, and never created.
    pub(crate) async fn topics(&self, names: Option<&[String]>) -> Result<Topics> {
        let names: Option<Vec<&str>> =
            names.map(|names| names.iter().map(String::as_str).collect());
        let topics = retry(|| self.metadata(names.as_deref())).await?.topics;
        Ok(Topics { cluster_id: self.0.cluster_id.get().cloned(), topics })
    }

    pub(super) fn rack(&self) -> Option<&str> {
        self.0.config.rack.as_deref()
    }

    fn known(&self) -> MutexGuard<'_, Known> {
        self.0.known.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) async fn metadata(&self, names: Option<&[&str]>) -> Result<Metadata> {
        let response = self.call_any(|_| Metadata::request(names)).await?;
        self.check_cluster(&response).map_err(|error| error.about("the cluster"))?;
        let metadata = Metadata::new(response)?;
        if metadata.brokers.is_empty() {
            return Err(Error::unavailable("the cluster lists no brokers; it may be starting"));
        }
        self.known().brokers = metadata.brokers.values().cloned().collect();
        Ok(metadata)
    }

    fn check_cluster(&self, response: &MetadataResponse) -> Result<()> {
        let Some(found) = response.cluster_id.as_deref() else { return Ok(()) };
        match self.0.cluster_id.get_or_init(|| found.to_owned()) {
            first if first == found => Ok(()),
            first => Err(Error::failed(format!(
                "now answers as another cluster, {found:?} and not {first:?}, whose offsets mean something else; check brokers"
            ))),
        }
    }

    /// Makes a call that any broker can answer.
    pub(super) async fn call_any<R: Request>(
        &self,
        build: impl Fn(i16) -> R + Copy,
    ) -> Result<R::Response> {
        let mut attempts = Vec::new();
        for broker in self.candidates() {
            attempts.push(async move { Ok((self.call(&broker, build).await?, broker)) });
        }
        match first_to_succeed(attempts, STAGGER).await {
            Ok((response, broker)) => {
                self.known().informant = Some(broker);
                Ok(response)
            }
            Err(errors) => {
                let telling = errors.into_iter().min_by_key(Error::is_transient);
                Err(telling.expect("a checked configuration has a broker"))
            }
        }
    }

    /// Asks another broker from now on, in case this one is cut off and its news is old.
    pub(super) fn change_informant(&self) {
        let mut known = self.known();
        known.informant = fastrand::choice(&known.brokers).cloned();
    }

    fn candidates(&self) -> Vec<Arc<Broker>> {
        let known = self.known();
        let spare = fastrand::choose_multiple(&known.brokers, SPARE_BROKERS);
        let mut candidates: Vec<Arc<Broker>> = Vec::new();
        for broker in known.informant.iter().chain(&self.0.bootstrap).chain(spare) {
            if candidates.iter().all(|other| other.address != broker.address) {
                candidates.push(broker.clone());
            }
        }
        candidates
    }

    pub(super) async fn call<R: Request>(
        &self,
        broker: &Broker,
        build: impl Fn(i16) -> R,
    ) -> Result<R::Response> {
        let mut idle = {
            let mut known = self.known();
            known.idle.retain(|_, (_, since)| since.elapsed() < IDLE_TIME);
            known.idle.remove(broker)
        };
        loop {
            let (mut connection, reused) = match idle.take() {
                Some((connection, _)) => (connection, true),
                None => (self.open(broker).await?, false),
            };
            match connection.call(&build).await {
                Ok(response) => {
                    self.known().idle.insert(broker.clone(), (connection, Instant::now()));
                    return Ok(response);
                }
                Err(_) if reused && connection.closed => {}
                Err(error) => return Err(broker.blame(error)),
            }
        }
    }

    /// A connection of the caller's own, to a broker that has shown it is of this cluster.
    pub(super) async fn open(&self, broker: &Broker) -> Result<Connection> {
        // Boxed, or every task that may connect would carry the state of a TLS handshake.
        let opened = Box::pin(self.open_once(broker)).await;
        let admitted = &mut self.known().admitted;
        match (opened, admitted.get_mut(broker)) {
            (Ok(connection), _) => {
                tracing::debug!("connected to {broker}");
                admitted.insert(broker.clone(), None);
                Ok(connection)
            }
            (Err(error), Some(refused))
                if matches!(error.kind(), ErrorKind::Denied | ErrorKind::Config) =>
            {
                let early = refused.get_or_insert_with(Instant::now).elapsed() < GRACE;
                Err(if early { Error::unavailable(error) } else { error })
            }
            (Err(error), _) => Err(error),
        }
    }

    async fn open_once(&self, broker: &Broker) -> Result<Connection> {
        let Inner { connector, config, .. } = &*self.0;
        let (address, host) = (broker.address.remap(&config.hosts), &broker.address.host);
        let dialled =
            connector.dial(&address).await.map_err(|cause| self.unreachable(broker, cause))?;
        let mut connection =
            connector.open(dialled, &address, host).await.map_err(|error| broker.blame(error))?;
        let checked = match connection.call(|_| Metadata::request(Some(&[]))).await {
            Ok(response) => self.check_cluster(&response),
            Err(error) => {
                Err(connector.missing_sasl(&connection, &address, host).await.unwrap_or(error))
            }
        };
        checked.map(|()| connection).map_err(|error| broker.blame(error))
    }

    fn unreachable(&self, broker: &Broker, cause: Error) -> Error {
        let (advertised, import) = (&broker.address, &self.0.import);
        let mapped = match advertised.remap(&self.0.config.hosts) {
            same if same == *advertised => String::new(),
            mapped => format!(" (mapped to {mapped})"),
        };
        Error::unavailable(match broker.id {
            None => {
                format!("{advertised}{mapped} {cause}; check brokers, and that Kafka is running")
            }
            Some(id) => format!(
                "broker {id} of the cluster at {} advertises {advertised}{mapped}, which {cause}; \
                 if it is running, map that address under [imports.{import}.hosts]",
                self.0.config.brokers.join(",")
            ),
        })
    }
}

impl Broker {
    /// Completes the sentence that a [`Connection`]'s error is the end of.
    pub(super) fn blame(&self, error: Error) -> Error {
        Error::new(error.kind(), format_args!("{self} {error}"))
    }
}

/// Tries again for a few seconds while the failure is one that passes.
pub(super) async fn retry<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let (deadline, mut backoff) = (Instant::now() + RETRY_TIME, Backoff::default());
    loop {
        let pause = backoff.next();
        match attempt().await {
            Err(error) if error.is_transient() && Instant::now() + pause < deadline => {}
            outcome => return outcome,
        }
        tokio::time::sleep(pause).await;
    }
}
