//! Walking a store's segments while others add, join and remove them.

use std::collections::VecDeque;
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;

use super::filter::Filter;
use super::query::Query;
use super::source::{Form, Part, Selection, Source};
use crate::clock::Backoff;
use crate::error::{Error, Result};
use crate::logstore::Logstore;
use crate::logstore::segment::damaged;
use crate::logstore::state::{Segment, State};
use crate::model::{Column, Cursor};

/// How many footers are fetched at once.
const OPENING: usize = 8;

pub(super) fn scan<F: Form>(
    store: Logstore,
    query: Query,
    form: F,
) -> BoxStream<'static, Result<F::Out>> {
    let scan = Filter::new(&query).map(|filter| Scan {
        store,
        filter: Arc::new(filter),
        form: Arc::new(form),
        next: query.from,
        query,
        pass: None,
        ready: VecDeque::new(),
        caught_up: false,
        backoff: Backoff::default(),
    });
    let step = |scan: Result<Scan<F>>| async move {
        let mut scan = scan?;
        Ok(scan.next().await?.map(|out| (out, Ok(scan))))
    };
    stream::try_unfold(scan, step).boxed()
}

/// What each row group gave, with the cursor after it.
type Pass<T> = BoxStream<'static, Result<(Vec<T>, Cursor), Failure>>;

struct Failure {
    segment: Arc<Segment>,
    error: Error,
}

struct Scan<F: Form> {
    store: Logstore,
    /// Its `tail` is cleared once that has been turned into a cursor.
    query: Query,
    filter: Arc<Filter>,
    form: Arc<F>,
    /// The first log not yet read, or `None` for the oldest.
    next: Option<Cursor>,
    /// The reading of one state, and that state's end.
    pass: Option<(Pass<F::Out>, Cursor)>,
    ready: VecDeque<F::Out>,
    caught_up: bool,
    backoff: Backoff,
}

impl<F: Form> Scan<F> {
    async fn next(&mut self) -> Result<Option<F::Out>> {
        while self.ready.is_empty() && (self.query.follow || !self.caught_up) {
            match self.advance().await {
                Ok(()) => {}
                Err(error) if self.query.follow && self.next.is_some() && error.is_transient() => {
                    tracing::warn!("{error}; waiting for the store");
                    self.backoff.wait().await;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(self.ready.pop_front())
    }

    async fn advance(&mut self) -> Result<()> {
        let Some((mut pass, end)) = self.pass.take() else { return self.begin_pass().await };
        match pass.next().await {
            Some(Ok((out, next))) => {
                (self.ready, self.next, self.pass) = (out.into(), Some(next), Some((pass, end)));
                self.backoff.reset();
            }
            Some(Err(failure)) => self.excuse(failure).await?,
            None => {
                self.ready.extend(self.form.caught_up(end));
                (self.next, self.caught_up) = (Some(end), true);
            }
        }
        Ok(())
    }

    async fn begin_pass(&mut self) -> Result<()> {
        let mut state = self.store.refresh().await?;
        while self.caught_up && self.next == Some(state.next_cursor()) {
            self.backoff.reset();
            tokio::time::sleep(self.store.poll_interval()).await;
            state = self.store.refresh().await?;
        }
        let mut from = self.start(&state).map_err(|error| error.about(self.store.name()))?;
        if let Some(count) = self.query.tail {
            match tail_start(&self.store, &state, from, count, &self.filter).await {
                Ok(start) => from = start,
                Err(failure) => return self.excuse(failure).await,
            }
            (self.next, self.query.tail) = (Some(from), None);
        }
        let pass = pass(&self.store, &state, from, Order::Forward, &self.filter, self.form.clone());
        self.pass = Some((pass, state.next_cursor()));
        Ok(())
    }

    /// Checks the query against the store, and returns the cursor to go on from.
    fn start(&self, state: &State) -> Result<Cursor> {
        let (first, end) = (state.first_cursor(), state.next_cursor());
        self.form.check(state.columns())?;
        if let Some(shard) = self.query.shard.filter(|id| state.shards.get(*id).is_none()) {
            return Err(Error::config(format!(
                "there is no shard {shard}; `kimport shards list` shows them"
            )));
        }
        match self.next.unwrap_or(first) {
            from if from < first => Err(Error::failed(format!(
                "retention removed {} logs from cursor {from} on before they were read; \
                 the oldest that is left is {first}, so read from there",
                first - from
            ))),
            from if from > end => Err(Error::config(format!(
                "cursor {from} is not of this store, whose next log will be {end}"
            ))),
            from => Ok(from),
        }
    }

    /// Lets a failure pass if its segment has been joined or removed: the next pass goes by cursor.
    async fn excuse(&mut self, Failure { segment, error }: Failure) -> Result<()> {
        let state = self.store.refresh().await?;
        match state.segments.get(&segment.first) {
            Some(live) if live.path == segment.path => {
                Err(error.about(&segment.path).about(self.store.name()))
            }
            _ => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Order {
    Forward,
    Backward,
}

/// Reads a state's row groups from a cursor on, several at a time, and gives them in order.
fn pass<F: Form>(
    store: &Logstore,
    state: &State,
    from: Cursor,
    order: Order,
    filter: &Arc<Filter>,
    form: Arc<F>,
) -> Pass<F::Out> {
    let first = state.segments.get_prev(&from).map_or(from, |(first, _)| *first);
    let segments = state.segments.range(first..).map(|(_, segment)| segment);
    let wanted = |segment: &&Arc<Segment>| segment.end() > from && filter.may_keep_segment(segment);
    let mut segments: Vec<_> = segments.filter(wanted).cloned().collect();
    if order == Order::Backward {
        segments.reverse();
    }

    let shared = (store.objects().clone(), filter.clone());
    let open = move |segment: Arc<Segment>| {
        let ((objects, filter), opened) = (shared.clone(), segment.clone());
        spawn(segment, async move {
            let mut parts = Source::open(&*objects, opened).await?.parts(from, &filter)?;
            if order == Order::Backward {
                parts.reverse();
            }
            Ok(stream::iter(parts).map(Ok))
        })
    };
    let (objects, filter) = (store.objects().clone(), filter.clone());
    let table: Arc<[Column]> = state.columns().into();
    let read = move |part: Result<Part, Failure>| {
        let started = part.map(|part| {
            let (segment, end) = (part.source.segment.clone(), part.cursors.end);
            let reading = part.read(objects.clone(), filter.clone(), form.clone(), table.clone());
            spawn(segment, async move { Ok((reading.await?, end)) })
        });
        async move { started?.await }
    };
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    stream::iter(segments)
        .map(open)
        .buffered(OPENING)
        .try_flatten()
        .map(read)
        .buffered(cores + 1)
        .boxed()
}

/// Works on a segment in a task, which goes on while the consumer is busy with earlier logs.
fn spawn<T: Send + 'static, W: Future<Output = Result<T>> + Send + 'static>(
    segment: Arc<Segment>,
    work: W,
) -> impl Future<Output = Result<T, Failure>> {
    let task = AbortOnDropHandle::new(tokio::spawn(work));
    async move { task.await.map_err(damaged).flatten().map_err(|error| Failure { segment, error }) }
}

/// The cursor from which `count` logs match, or `from` if fewer do.
async fn tail_start(
    store: &Logstore,
    state: &State,
    from: Cursor,
    count: u64,
    filter: &Arc<Filter>,
) -> Result<Cursor, Failure> {
    if count == 0 || filter.keeps_all() {
        return Ok(state.next_cursor().saturating_sub(count).max(from));
    }
    let mut groups = pass(store, state, from, Order::Backward, filter, Arc::new(Cursors));
    let mut missing = count;
    while let Some((batches, _)) = groups.try_next().await? {
        for cursor in batches.into_iter().flatten().rev() {
            missing -= 1;
            if missing == 0 {
                return Ok(cursor);
            }
        }
    }
    Ok(from)
}

/// Logs as nothing but their cursors.
struct Cursors;

impl Form for Cursors {
    type Out = Vec<Cursor>;

    fn needs(&self, _column: &str) -> bool {
        false
    }

    fn render(&self, selection: Selection<'_>) -> Result<Vec<Cursor>> {
        Ok(selection.picked.iter().map(|(_, cursor)| *cursor).collect())
    }
}
