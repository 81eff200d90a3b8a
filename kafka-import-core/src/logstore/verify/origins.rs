//! Finds repeated origins in bounded memory.
//!
//! Logs in offset order cannot repeat each other, and that takes one number a partition to see.
//! Only the others are suspects: logs out of order, which retried rejects rightly are, and rejects.
//! Each further reading of the store looks for a bounded batch of those.

use foldhash::HashMap;

use super::Verified;
use crate::logstore::segment::Reject;
use crate::logstore::state::State;
use crate::{Cursor, Offset, Partition};

/// How many suspects one reading looks for.
pub(super) const SUSPECTS: usize = 400_000;
/// The item of a reject that is a whole message.
const WHOLE: u32 = u32::MAX;

/// An import, topic, partition and generation.
type Name<T> = (T, T, i32, u32);
/// The index of a source, an offset and an item.
type Key = (u32, Offset, u32);

/// A file's index, and the cursor unless it is a reject.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Place(u32, Option<Cursor>);

struct Source {
    name: Name<String>,
    highest: Option<((Offset, u32), Place)>,
}

#[derive(Default)]
pub(super) struct Origins {
    limit: usize,
    sources: Vec<Source>,
    indexes: HashMap<Name<String>, u32>,
    paths: Vec<String>,
    /// Suspects met in this reading, and how many earlier ones have dealt with.
    met: usize,
    dealt_with: usize,
    /// The suspects to look for next time, and those looked for now, each with where it was met.
    next: HashMap<Key, Option<Place>>,
    sought: HashMap<Key, Option<Place>>,
    first_out_of_order: Option<(Key, String)>,
    repeats: Verified,
}

impl Origins {
    pub(super) fn new(limit: usize) -> Self {
        Self { limit, ..Self::default() }
    }

    pub(super) fn enter_file(&mut self, path: &str) {
        self.paths.push(path.into());
    }

    pub(super) fn source(&mut self, (import, topic, partition, generation): Name<&str>) -> u32 {
        let name = (import.to_owned(), topic.to_owned(), partition, generation);
        *self.indexes.entry(name).or_insert_with_key(|name| {
            self.sources.push(Source { name: name.clone(), highest: None });
            self.sources.len() as u32 - 1
        })
    }

    pub(super) fn log(&mut self, source: u32, offset: Offset, item: u32, cursor: Cursor) {
        let (key, place) = ((source, offset, item), self.place(Some(cursor)));
        let highest = &mut self.sources[source as usize].highest;
        if highest.is_none_or(|(highest, _)| highest < (offset, item)) {
            *highest = Some(((offset, item), place));
        } else {
            self.first_out_of_order
                .get_or_insert_with(|| (key, self.paths[place.0 as usize].clone()));
            self.suspect(key);
        }
        if !self.sought.is_empty() {
            self.meet(key, place);
            // Any log of a message repeats a reject of all of it, which is read later.
            if let Some(whole) = self.sought.get_mut(&(source, offset, WHOLE)) {
                whole.get_or_insert(place);
            }
        }
    }

    pub(super) fn reject(&mut self, reject: &Reject) {
        let Some((topic, partition)) = reject.topic.as_deref().zip(reject.partition) else {
            return;
        };
        let source = self.source((&reject.import, topic, partition, reject.generation));
        let key = (source, reject.offset, reject.item.unwrap_or(WHOLE));
        self.suspect(key);
        self.meet(key, self.place(None));
    }

    /// Prepares another reading, if there are suspects left to look for.
    pub(super) fn next_round(&mut self) -> bool {
        if self.next.is_empty() || self.repeats.more_problems > 0 {
            return false;
        }
        self.sought = std::mem::take(&mut self.next);
        (self.met, self.dealt_with) = (0, self.dealt_with + self.limit);
        self.sources.iter_mut().for_each(|source| source.highest = None);
        self.paths.clear();
        true
    }

    pub(super) fn report(&self, state: &State, verified: &mut Verified) {
        self.repeats
            .problems
            .iter()
            .for_each(|repeat| verified.report(&repeat.path, &repeat.detail));
        verified.more_problems += self.repeats.more_problems;
        let unexplained = state.rejects.withdrawn == 0 && self.repeats.problems.is_empty();
        if let Some((key, path)) = self.first_out_of_order.as_ref().filter(|_| unexplained) {
            verified
                .report(path, format_args!("{} comes after a later offset", self.describe(*key)));
        }
        for (source, Source { name: (import, topic, index, generation), highest }) in
            (0..).zip(&self.sources)
        {
            let stored =
                state.position(import, &Partition { topic: topic.as_str().into(), index: *index });
            if let Some((((offset, item), place), stored)) = highest.zip(stored)
                && (*generation, offset) >= (stored.generation, stored.position.offset)
            {
                let origin = self.describe((source, offset, item));
                let detail = format!(
                    "{origin} is not before the stored position {}, so it would be imported again",
                    stored.position.offset
                );
                verified.report(&self.paths[place.0 as usize], detail);
            }
        }
    }

    fn place(&self, cursor: Option<Cursor>) -> Place {
        Place(self.paths.len() as u32 - 1, cursor)
    }

    fn suspect(&mut self, key: Key) {
        if (self.dealt_with..self.dealt_with + self.limit).contains(&self.met) {
            self.next.insert(key, None);
        }
        self.met += 1;
    }

    fn meet(&mut self, key: Key, place: Place) {
        let Some(Place(file, cursor)) =
            self.sought.get_mut(&key).and_then(|met| met.replace(place))
        else {
            return;
        };
        let at = |cursor: Option<Cursor>| {
            cursor.map_or("as a reject".into(), |cursor| format!("at cursor {cursor}"))
        };
        let detail = format!(
            "{} is stored {} here, and {} in {}",
            self.describe(key),
            at(place.1),
            at(cursor),
            self.paths[file as usize]
        );
        self.repeats.report(&self.paths[place.0 as usize], detail);
    }

    fn describe(&self, (source, offset, item): Key) -> String {
        let (import, topic, partition, generation) = &self.sources[source as usize].name;
        let item = if item == 0 || item == WHOLE { String::new() } else { format!(" item {item}") };
        format!("{import}: {topic}/{partition} offset {offset}{item} (generation {generation})")
    }
}
