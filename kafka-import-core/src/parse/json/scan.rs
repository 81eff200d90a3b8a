//! Strict JSON tokens. Each function takes the position of a token and returns the one after it.

use wide::u8x16;

use crate::parse::Unparsable;

/// How deep arrays and objects may nest inside a field's value.
pub(in crate::parse) const MAX_DEPTH: u32 = u128::BITS;

type Scanned<T = usize> = Result<T, Unparsable>;

/// The byte at `at`, or past the end NUL, which no rule of the grammar accepts.
#[inline(always)]
pub(in crate::parse) fn peek(bytes: &[u8], at: usize) -> u8 {
    bytes.get(at).copied().unwrap_or(0)
}

#[inline(always)]
pub(in crate::parse) fn space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(peek(bytes, at), b' ' | b'\n' | b'\r' | b'\t') {
        at += 1;
    }
    at
}

/// The 16 bytes from `at`, if there are that many.
#[inline(always)]
pub(in crate::parse) fn lane(bytes: &[u8], at: usize) -> Option<u8x16> {
    Some(u8x16::new(bytes.get(at..at + 16)?.try_into().ok()?))
}

/// The next quote, backslash or control character, or the end.
#[inline(always)]
fn special(bytes: &[u8], mut at: usize) -> usize {
    let found = |lane: u8x16| {
        let control = lane.min(u8x16::splat(0x1f)).cmp_eq(lane);
        let marks = lane.cmp_eq(u8x16::splat(b'"')) | lane.cmp_eq(u8x16::splat(b'\\'));
        (control | marks).move_mask() as u32
    };
    while let Some(lane) = lane(bytes, at) {
        match found(lane) {
            0 => at += 16,
            mask => return at + mask.trailing_zeros() as usize,
        }
    }
    // Less than a lane is left: look at the last whole one, without the part already passed.
    if let Some(&last) = bytes.last_chunk() {
        let mask = (found(u8x16::new(last)) | 1 << 16) >> (at + 16 - bytes.len());
        return at + mask.trailing_zeros() as usize;
    }
    while !matches!(peek(bytes, at), b'"' | b'\\' | 0..0x20) {
        at += 1;
    }
    at
}

/// From just inside a string to its closing quote, and whether it has escapes.
#[inline(always)]
pub(in crate::parse) fn string(bytes: &[u8], at: usize) -> Scanned<(usize, bool)> {
    let at = special(bytes, at);
    if peek(bytes, at) == b'"' { Ok((at, false)) } else { Ok((escaped_string(bytes, at)?, true)) }
}

fn escaped_string(bytes: &[u8], mut at: usize) -> Scanned {
    loop {
        at += match bytes[at..] {
            [b'"', ..] => return Ok(at),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            [b'\\', ..] => return Unparsable::at(at, "a bad escape in a string"),
            [] => return Unparsable::at(at, "a string with no closing quote"),
            _ => return Unparsable::at(at, "a control character in a string"),
        };
        at = special(bytes, at);
    }
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Scanned {
    // Lengths vary from log to log, so a loop over bytes would mispredict its exit.
    let mut at = start;
    if let Some(lane) = lane(bytes, at) {
        let values = lane - u8x16::splat(b'0');
        at += values.min(u8x16::splat(9)).cmp_eq(values).move_mask().trailing_ones() as usize;
    }
    while peek(bytes, at).is_ascii_digit() {
        at += 1;
    }
    if at == start { Unparsable::at(at, "expected a JSON value") } else { Ok(at) }
}

/// A number, `true`, `false` or `null`.
#[inline(always)]
pub(in crate::parse) fn scalar(bytes: &[u8], mut at: usize) -> Scanned {
    if peek(bytes, at) > b'9' {
        return match bytes[at..] {
            [b't', b'r', b'u', b'e', ..] | [b'n', b'u', b'l', b'l', ..] => Ok(at + 4),
            [b'f', b'a', b'l', b's', b'e', ..] => Ok(at + 5),
            _ => Unparsable::at(at, "expected a JSON value"),
        };
    }
    let first = at + usize::from(peek(bytes, at) == b'-');
    at = digits(bytes, first)?;
    if (bytes[first] == b'0') & (at > first + 1) {
        return Unparsable::at(first, "a number with a leading zero");
    }
    if peek(bytes, at) == b'.' {
        at = digits(bytes, at + 1)?;
    }
    if peek(bytes, at) | 0x20 == b'e' {
        at = digits(bytes, at + 1 + usize::from(matches!(peek(bytes, at + 1), b'+' | b'-')))?;
    }
    Ok(at)
}

/// Any value, and whether it has white space between its tokens.
pub(in crate::parse) fn value(bytes: &[u8], at: usize) -> Scanned<(usize, bool)> {
    let mut walk = Walk { bytes, at, spaced: false };
    // One bit for each open container, the innermost lowest: set for an object.
    let (mut objects, mut depth) = (0u128, 0);
    loop {
        match walk.next() {
            b'"' => walk.at = string(bytes, walk.at + 1)?.0 + 1,
            open @ (b'{' | b'[') => {
                if depth == MAX_DEPTH {
                    return Unparsable::at(walk.at, "JSON nested more than 128 deep");
                }
                walk.at += 1;
                if walk.next() != open + 2 {
                    (objects, depth) = (objects << 1 | u128::from(open == b'{'), depth + 1);
                    if open == b'{' {
                        walk.key()?;
                    }
                    continue;
                }
                walk.at += 1;
            }
            _ => walk.at = scalar(bytes, walk.at)?,
        }
        loop {
            if depth == 0 {
                return Ok((walk.at, walk.spaced));
            }
            let (next, in_object) = (walk.next(), objects & 1 == 1);
            walk.at += 1;
            match (next, in_object) {
                (b',', true) => break walk.key()?,
                (b',', false) => break,
                (b'}', true) | (b']', false) => (objects, depth) = (objects >> 1, depth - 1),
                _ => return Unparsable::at(walk.at - 1, "expected a comma or a closing bracket"),
            }
        }
    }
}

struct Walk<'a> {
    bytes: &'a [u8],
    at: usize,
    spaced: bool,
}

impl Walk<'_> {
    /// Moves to the next token and returns its first byte.
    #[inline(always)]
    fn next(&mut self) -> u8 {
        if peek(self.bytes, self.at) <= b' ' {
            self.at = space(self.bytes, self.at);
            self.spaced = true;
        }
        peek(self.bytes, self.at)
    }

    #[inline(always)]
    fn key(&mut self) -> Scanned<()> {
        if self.next() != b'"' {
            return Unparsable::at(self.at, "expected a key in double quotes");
        }
        self.at = string(self.bytes, self.at + 1)?.0 + 1;
        if self.next() != b':' {
            return Unparsable::at(self.at, "expected a colon");
        }
        self.at += 1;
        Ok(())
    }
}
