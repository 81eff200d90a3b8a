//! A column's distinct values.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;

/// Finds values in a dictionary page that its owner holds.
#[derive(Default)]
pub(super) struct Dictionary {
    /// Open addressing: an entry's index plus one, or zero. At most a quarter full.
    slots: Vec<u32>,
    entries: Vec<Entry>,
    hasher: RandomState,
}

#[derive(Clone, Copy)]
struct Entry {
    /// Every byte of a short value, so that most look-ups never touch the page; else its hash.
    words: Words,
    start: u32,
    len: u32,
}

type Words = [u64; 4];

const SHORT: usize = size_of::<Words>();

impl Dictionary {
    pub(super) fn len(&self) -> usize {
        self.entries.len()
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.slots[..]) + size_of_val(&self.entries[..])
    }

    /// Where an entry's value is in the page.
    pub(super) fn range(&self, index: u32) -> Range<usize> {
        let entry = &self.entries[index as usize];
        entry.start as usize..(entry.start + entry.len) as usize
    }

    #[inline(always)]
    pub(super) fn find(&self, value: &[u8], page: &[u8]) -> Option<u32> {
        let words = self.words(value);
        let mask = self.slots.len().wrapping_sub(1);
        let mut slot = self.slot(words);
        loop {
            let index = self.slots.get(slot & mask)?.wrapping_sub(1);
            let entry = self.entries.get(index as usize)?;
            if entry.words.iter().zip(words).fold(0, |differ, (a, b)| differ | (a ^ b)) == 0
                && entry.len as usize == value.len()
                && (value.len() <= SHORT || page[self.range(index)] == *value)
            {
                return Some(index);
            }
            slot = slot.wrapping_add(1);
        }
    }

    /// Adds a value that is at `start` in the page, and returns its index.
    pub(super) fn insert(&mut self, value: &[u8], start: usize) -> u32 {
        let index = self.entries.len();
        let words = self.words(value);
        self.entries.push(Entry { words, start: start as u32, len: value.len() as u32 });
        if self.entries.len() * 4 > self.slots.len() {
            self.slots = vec![0; (self.slots.len() * 4).max(64)];
            (0..index).for_each(|earlier| self.link(earlier));
        }
        self.link(index);
        index as u32
    }

    fn link(&mut self, index: usize) {
        let mask = self.slots.len() - 1;
        let mut slot = self.slot(self.entries[index].words) & mask;
        while self.slots[slot] != 0 {
            slot = (slot + 1) & mask;
        }
        self.slots[slot] = index as u32 + 1;
    }

    #[inline(always)]
    fn slot(&self, [a, b, c, d]: Words) -> usize {
        self.hasher.hash_one((a, b, c, d)) as usize
    }

    #[inline(always)]
    fn words(&self, value: &[u8]) -> Words {
        let len = value.len();
        if len > SHORT {
            [self.hasher.hash_one(value), 0, 0, 0]
        } else if let Some(last) = len.checked_sub(8) {
            // Words that overlap, so that one branch serves all these lengths.
            let word =
                |at: usize| value[at..].first_chunk().map_or(0, |it| u64::from_le_bytes(*it));
            [word(0), word(last.min(8)), word(last.min(16)), word(last)]
        } else if let (Some(head), Some(tail)) = (value.first_chunk(), value.last_chunk()) {
            [u32::from_le_bytes(*head).into(), u32::from_le_bytes(*tail).into(), 0, 0]
        } else if len > 0 {
            [value[0].into(), value[len / 2].into(), value[len - 1].into(), 0]
        } else {
            [0; 4]
        }
    }
}
