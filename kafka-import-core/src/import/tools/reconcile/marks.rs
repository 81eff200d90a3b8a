//! A compact set of origins.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};

use crate::Offset;

/// One bit for each stretch, item and offset.
#[derive(Default)]
pub(super) struct Marks(BTreeMap<(u32, u32, Offset), u64>);

impl Marks {
    /// How many words of 64 offsets it holds, which is the measure of its memory.
    pub(super) fn words(&self) -> usize {
        self.0.len()
    }

    pub(super) fn insert(&mut self, stretch: u32, item: u32, offset: Offset) {
        *self.0.entry((stretch, item, offset >> 6)).or_default() |= 1 << (offset & 63);
    }

    /// Whether it was there.
    pub(super) fn remove(&mut self, stretch: u32, item: u32, offset: Offset) -> bool {
        let (key, bit) = ((stretch, item, offset >> 6), 1 << (offset & 63));
        let Some(word) = self.0.get_mut(&key).filter(|word| **word & bit != 0) else {
            return false;
        };
        *word &= !bit;
        if *word == 0 {
            self.0.remove(&key);
        }
        true
    }

    pub(super) fn remove_all(&mut self, stretch: u32, item: u32, offsets: Range<Offset>) {
        let keys = (stretch, item, offsets.start >> 6)
            ..=(stretch, item, offsets.end.max(offsets.start) >> 6);
        let words: Vec<_> = self.0.range(keys).map(|((.., word), bits)| (*word, *bits)).collect();
        for offset in words.into_iter().flat_map(members).filter(|it| offsets.contains(it)) {
            self.remove(stretch, item, offset);
        }
    }

    /// The runs of a stretch's offsets that have any item in the set, in order.
    pub(super) fn runs(&self, stretch: u32) -> impl Iterator<Item = RangeInclusive<Offset>> {
        let mut merged = BTreeMap::<Offset, u64>::new();
        for ((.., word), bits) in
            self.0.range((stretch, 0, Offset::MIN)..=(stretch, u32::MAX, Offset::MAX))
        {
            *merged.entry(*word).or_default() |= bits;
        }
        let mut offsets = merged.into_iter().flat_map(members).peekable();
        std::iter::from_fn(move || {
            let first = offsets.next()?;
            let mut last = first;
            while offsets.next_if(|next| next - 1 == last).is_some() {
                last += 1;
            }
            Some(first..=last)
        })
    }
}

fn members((word, bits): (Offset, u64)) -> impl Iterator<Item = Offset> {
    (0..64).filter(move |bit| bits >> bit & 1 == 1).map(move |bit| word << 6 | bit)
}
