//! The `_shape` column: a JSON array with a string `"CODE:key"` for each of an object's keys.
//!
//! `s` is a string, `j` other JSON and `n` null. An `s` or `j` value is the row's next `_extra`
//! entry if that has its name, else the next `_spelling` entry if that has, else in its column.
//! In capitals they mark keys that were known to have no column: the value is the next `_extra` entry.

use super::file::damaged;
use crate::error::Result;
use crate::model::Kind;

/// One key of an object.
pub(crate) struct Member {
    pub key: String,
    pub kind: Kind,
    /// Whether its value is in `_extra` for certain, perhaps under another name.
    pub extra: bool,
}

const CODES: [(u8, Kind, bool); 5] = [
    (b's', Kind::String, false),
    (b'j', Kind::Json, false),
    (b'n', Kind::Null, false),
    (b'S', Kind::String, true),
    (b'J', Kind::Json, true),
];

/// Appends the shape of these keys, each with its kind and whether it is in `_extra` for certain.
pub(super) fn write<'a>(members: impl Iterator<Item = (&'a str, Kind, bool)>, out: &mut Vec<u8>) {
    out.push(b'[');
    for (index, (key, kind, extra)) in members.enumerate() {
        if index > 0 {
            out.push(b',');
        }
        let code = CODES.iter().find(|code| (code.1, code.2) == (kind, extra));
        out.extend([b'"', code.map_or(b'n', |code| code.0), b':']);
        escape(key.as_bytes(), out);
        out.push(b'"');
    }
    out.push(b']');
}

pub(crate) fn parse(shape: &[u8]) -> Result<Vec<Member>> {
    let entries: Vec<String> = serde_json::from_slice(shape).map_err(damaged)?;
    let member = |entry: &String| {
        let (code, key) = entry.split_once(':')?;
        let &(_, kind, extra) = CODES.iter().find(|known| code.as_bytes() == [known.0])?;
        Some(Member { key: key.to_owned(), kind, extra })
    };
    entries.iter().map(member).collect::<Option<_>>().ok_or_else(|| damaged("a _shape is invalid"))
}

/// Appends UTF-8 as the inside of a JSON string. Unlike serde_json, it looks at eight bytes at a time.
#[inline]
pub(crate) fn escape(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = find_special(text) {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            byte @ (b'"' | b'\\') => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            b'\r' => out.extend(b"\\r"),
            b'\t' => out.extend(b"\\t"),
            0x08 => out.extend(b"\\b"),
            0x0c => out.extend(b"\\f"),
            byte => out.extend(format!("\\u{byte:04x}").as_bytes()),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
}

/// Whether [`escape`] would leave it as it is.
pub(crate) fn is_plain(text: &[u8]) -> bool {
    // Without a branch for each byte, the compiler uses vector instructions.
    text.chunks(256).all(|part| !part.iter().fold(false, |any, byte| any | is_special(*byte)))
}

/// Whether a JSON string cannot hold the byte as it is.
fn is_special(byte: u8) -> bool {
    (byte < 0x20) | (byte == b'"') | (byte == b'\\')
}

/// The first such byte.
#[inline]
fn find_special(text: &[u8]) -> Option<usize> {
    const ONES: u64 = u64::MAX / 0xff;
    let (words, rest) = text.as_chunks();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit);
        let found =
            below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        let found = found & !word & (ONES * 0x80);
        if found != 0 {
            return Some(index * 8 + found.trailing_zeros() as usize / 8);
        }
    }
    let at = rest.iter().position(|byte| is_special(*byte))?;
    Some(words.len() * 8 + at)
}
