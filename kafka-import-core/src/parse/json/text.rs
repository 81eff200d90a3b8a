//! Working on JSON text that has already been validated.

use std::borrow::Cow;
use std::ops::Range;

use super::scan;

/// Appends the inside of a string without its escapes. False if half a surrogate pair, which UTF-8
/// cannot hold, became U+FFFD.
pub(in crate::parse) fn unescape(mut rest: &str, out: &mut String) -> bool {
    let unit = |text: &str| u16::from_str_radix(text.strip_prefix("\\u")?.get(..4)?, 16).ok();
    let mut exact = true;
    while let Some(at) = memchr::memchr(b'\\', rest.as_bytes()) {
        out.push_str(&rest[..at]);
        rest = &rest[at..];
        let (decoded, len) = match rest.as_bytes()[1] {
            b'b' => ('\u{8}', 2),
            b'f' => ('\u{c}', 2),
            b'n' => ('\n', 2),
            b'r' => ('\r', 2),
            b't' => ('\t', 2),
            b'u' => {
                let units = [rest, &rest[6..]].into_iter().map_while(unit);
                let decoded = char::decode_utf16(units).next().and_then(Result::ok);
                exact &= decoded.is_some();
                decoded.map_or((char::REPLACEMENT_CHARACTER, 6), |c| (c, 6 * c.len_utf16()))
            }
            other => (other.into(), 2),
        };
        out.push(decoded);
        rest = &rest[len..];
    }
    out.push_str(rest);
    exact
}

/// The inside of a string without its escapes.
pub(in crate::parse) fn unescaped(inside: &str) -> Cow<'_, str> {
    if !inside.contains('\\') {
        return inside.into();
    }
    let mut out = String::new();
    unescape(inside, &mut out);
    out.into()
}

/// Appends `text` as a JSON string.
pub(in crate::parse) fn quote(text: &str, out: &mut String) {
    out.push_str(&serde_json::to_string(text).expect("every string has a JSON form"));
}

/// The strings, numbers, words and punctuation of a value, without the space between them.
pub(in crate::parse) fn tokens(json: &str) -> impl Iterator<Item = &str> {
    let (bytes, mut at) = (json.as_bytes(), 0);
    std::iter::from_fn(move || {
        let start = scan::space(bytes, at);
        at = match bytes.get(start)? {
            b'"' => scan::string(bytes, start + 1).ok()?.0 + 1,
            b'{' | b'}' | b'[' | b']' | b',' | b':' => start + 1,
            _ => scan::scalar(bytes, start).ok()?,
        };
        Some(&json[start..at])
    })
}

/// A member of an object, or an element of an array.
pub(in crate::parse) struct Member<'a> {
    /// `None` in an array.
    pub key: Option<Cow<'a, str>>,
    /// Where it starts, key included.
    pub start: usize,
    pub value: Range<usize>,
}

/// What an object or array with no space between its tokens holds. Other values hold nothing.
pub(in crate::parse) fn members(json: &str) -> impl Iterator<Item = Member<'_>> {
    let bytes = json.as_bytes();
    let open = scan::peek(bytes, 0);
    let mut at = if matches!(open, b'{' | b'[') { 1 } else { json.len() };
    std::iter::from_fn(move || {
        if at + 1 >= json.len() {
            return None;
        }
        let (start, mut key) = (at, None);
        if open == b'{' {
            let (end, escaped) = scan::string(bytes, at + 1).ok()?;
            let inside = &json[at + 1..end];
            key = Some(if escaped { unescaped(inside) } else { inside.into() });
            at = end + 2;
        }
        let value = at..scan::value(bytes, at).ok()?.0;
        at = value.end + 1;
        Some(Member { key, start, value })
    })
}
