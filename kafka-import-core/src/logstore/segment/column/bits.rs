//! Parquet's two bit-packed encodings.

/// `len` repeats of `value`.
#[derive(Clone, Copy)]
pub(super) struct Run {
    pub value: u32,
    pub len: u32,
}

/// A page's definition or repetition levels.
#[derive(Default)]
pub(super) struct Levels {
    runs: Vec<Run>,
    len: u32,
}

impl Levels {
    #[inline]
    pub(super) fn push(&mut self, value: u32, len: u32) {
        self.len += len;
        match self.runs.last_mut() {
            Some(last) if last.value == value => last.len += len,
            _ if len > 0 => self.runs.push(Run { value, len }),
            _ => {}
        }
    }

    /// Some values of a flat column and then some nulls, both more than none.
    #[inline]
    pub(super) fn push_gap(&mut self, values: u32, nulls: u32) {
        self.len += values + nulls;
        self.runs.extend([Run { value: 1, len: values }, Run { value: 0, len: nulls }]);
    }

    pub(super) fn len(&self) -> u32 {
        self.len
    }

    pub(super) fn memory(&self) -> usize {
        size_of_val(&self.runs[..])
    }

    /// Moves the levels to the start of a data page.
    pub(super) fn drain(&mut self, highest: u32, out: &mut Vec<u8>) {
        let start = out.len();
        out.extend([0; 4]);
        write_runs(&self.runs, width_of(highest.into()), out);
        let len = (out.len() - start - 4) as u32;
        out[start..start + 4].copy_from_slice(&len.to_le_bytes());
        *self = Self::default();
    }
}

fn width_of(highest: u64) -> u32 {
    u64::BITS - highest.leading_zeros()
}

/// Starts a page's dictionary indices and returns their width. zstd finds the skew in indices only
/// if they do not straddle bytes, which is worth more than the bits that rounding up adds.
pub(super) fn start_indices(entries: usize, out: &mut Vec<u8>) -> u32 {
    let exact = width_of(entries.saturating_sub(1) as u64);
    let width = if exact < 8 { exact.next_power_of_two() } else { exact };
    out.push(width as u8);
    width
}

/// Whether `runs` runs take less room than their `len` values do when packed.
fn runs_pay(runs: usize, len: usize, width: u32) -> bool {
    runs * (8 + width.next_multiple_of(8) as usize) <= len * width as usize
}

/// The RLE and bit-packing hybrid. A page is all one or all the other, and zstd does the rest.
pub(super) fn write_runs(runs: &[Run], width: u32, out: &mut Vec<u8>) {
    let len: usize = runs.iter().map(|run| run.len as usize).sum();
    if runs.len() <= 1 || runs_pay(runs.len(), len, width) {
        return runs.iter().for_each(|run| write_run(*run, width, out));
    }
    let mut packer = Packer::hybrid(len, out);
    for run in runs {
        match run.value {
            0 => packer.zeros(run.len as usize * width as usize),
            value => (0..run.len).for_each(|_| packer.put(value.into(), width)),
        }
    }
    packer.zeros((len.next_multiple_of(8) - len) * width as usize);
    packer.finish();
}

/// The same encoding, of values that were not gathered into runs.
pub(super) fn write_values(values: &[u32], width: u32, out: &mut Vec<u8>) {
    let len = values.len();
    let changes = values.iter().zip(values.iter().skip(1)).filter(|(a, b)| a != b).count();
    if runs_pay(changes, len, width) {
        for run in values.chunk_by(|a, b| a == b) {
            write_run(Run { value: run[0], len: run.len() as u32 }, width, out);
        }
        return;
    }
    let mut packer = Packer::hybrid(len, out);
    let (fours, rest) = if width <= 16 { values.as_chunks::<4>() } else { (&[][..], values) };
    for four in fours {
        packer.put_four(four.map(u64::from), width);
    }
    rest.iter().for_each(|value| packer.put((*value).into(), width));
    packer.zeros((len.next_multiple_of(8) - len) * width as usize);
    packer.finish();
}

#[inline(always)]
fn write_run(run: Run, width: u32, out: &mut Vec<u8>) {
    varint(u64::from(run.len) << 1, out);
    let end = out.len() + width.div_ceil(8) as usize;
    out.extend_from_slice(&run.value.to_le_bytes());
    out.truncate(end);
}

/// PLAIN booleans, from a byte each.
pub(super) fn write_booleans(values: &[u8], out: &mut Vec<u8>) {
    out.extend(values.chunks(8).map(|bits| bits.iter().rev().fold(0, |byte, bit| byte << 1 | bit)));
}

/// DELTA_BINARY_PACKED, in blocks of four miniblocks of 32 values.
pub(super) fn write_deltas(values: &[i64], out: &mut Vec<u8>) {
    const BLOCK: usize = 128;
    const MINIBLOCK: usize = 32;
    let Some((first, rest)) = values.split_first() else { return };
    for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        varint(number as u64, out);
    }
    zigzag(*first, out);
    for (block, before) in rest.chunks(BLOCK).zip(values.chunks(BLOCK)) {
        let mut deltas = [0; BLOCK];
        for ((delta, value), before) in deltas.iter_mut().zip(block).zip(before) {
            *delta = value.wrapping_sub(*before);
        }
        let least = deltas[..block.len()].iter().copied().min().unwrap_or(0);
        deltas[block.len()..].fill(least);
        zigzag(least, out);
        let above = deltas.map(|delta| delta.wrapping_sub(least) as u64);
        let miniblocks = above.as_chunks::<MINIBLOCK>().0;
        let widths: [u32; BLOCK / MINIBLOCK] = std::array::from_fn(|index| {
            width_of(miniblocks[index].iter().fold(0, |all, delta| all | delta))
        });
        out.extend(widths.map(|width| width as u8));
        let mut packer = Packer { out, word: 0, used: 0 };
        for (miniblock, width) in miniblocks.iter().zip(widths).filter(|(_, width)| *width > 0) {
            if width > 16 {
                miniblock.iter().for_each(|delta| packer.put(*delta, width));
            } else {
                miniblock.as_chunks().0.iter().for_each(|four| packer.put_four(*four, width));
            }
        }
        packer.finish();
    }
}

#[inline]
fn varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn zigzag(value: i64, out: &mut Vec<u8>) {
    varint((value << 1 ^ value >> 63) as u64, out);
}

/// Packs values from the least significant bit up.
struct Packer<'a> {
    out: &'a mut Vec<u8>,
    word: u64,
    used: u32,
}

impl<'a> Packer<'a> {
    fn hybrid(len: usize, out: &'a mut Vec<u8>) -> Self {
        varint((len.div_ceil(8) as u64) << 1 | 1, out);
        Self { out, word: 0, used: 0 }
    }

    #[inline]
    fn put(&mut self, value: u64, width: u32) {
        self.word |= value << self.used;
        let room = 64 - self.used;
        if width >= room {
            self.out.extend_from_slice(&self.word.to_le_bytes());
            self.word = value.unbounded_shr(room);
        }
        self.used = (self.used + width) % 64;
    }

    /// For widths up to 16.
    #[inline]
    fn put_four(&mut self, [a, b, c, d]: [u64; 4], width: u32) {
        self.put((a | b << width) | (c | d << width) << (2 * width), 4 * width);
    }

    fn zeros(&mut self, bits: usize) {
        (0..bits / 64).for_each(|_| self.put(0, 64));
        self.put(0, (bits % 64) as u32);
    }

    fn finish(self) {
        self.out.extend_from_slice(&self.word.to_le_bytes()[..self.used.div_ceil(8) as usize]);
    }
}
