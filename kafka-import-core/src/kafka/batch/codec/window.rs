//! The buffer that a batch is decompressed into.

/// Decompressed bytes that have not been read yet. The buffer keeps its length from batch to
/// batch, so it is zeroed only when it grows.
#[derive(Default)]
pub(super) struct Window {
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// How many bytes before the end a codec may refer back to, read or not.
    pub history: usize,
}

impl Window {
    pub(super) fn new(buffer: Vec<u8>) -> Self {
        Self { buffer, ..Self::default() }
    }

    pub(super) fn into_buffer(self) -> Vec<u8> {
        self.buffer
    }

    #[inline]
    pub(super) fn unread(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub(super) fn consume(&mut self, len: usize) {
        self.start += len;
    }

    /// What is kept of the output so far, and `len` bytes of room after it.
    #[inline]
    pub(super) fn room(&mut self, len: usize) -> (&[u8], &mut [u8]) {
        if self.end + len > self.buffer.len() {
            self.make_room(len);
        }
        let (kept, room) = self.buffer.split_at_mut(self.end);
        (kept, &mut room[..len])
    }

    /// Counts `len` bytes of the room as output.
    #[inline]
    pub(super) fn advance(&mut self, len: usize) {
        self.end += len;
    }

    fn make_room(&mut self, len: usize) {
        let done = self.start.min(self.end.saturating_sub(self.history));
        if done > 0 {
            self.buffer.copy_within(done..self.end, 0);
            self.start -= done;
            self.end -= done;
        }
        // The slack keeps the history from being moved again for every few bytes of output.
        let needed = self.end + len + self.history / 2;
        if needed > self.buffer.len() {
            let size = needed + needed / 8;
            self.buffer.reserve_exact(size - self.buffer.len());
            self.buffer.resize(size, 0);
        }
    }
}
