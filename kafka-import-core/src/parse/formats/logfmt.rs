//! A line of `key=value` pairs.

use super::{Fields, Read, line_end};
use crate::model::{Kind, Slot};
use crate::parse::json::scan::{self, peek};
use crate::parse::object::{MAX_FIELDS, TOO_MANY_FIELDS, slot};
use crate::parse::{Unparsable, json};

/// A key alone is `true`. Words outnumbering pairs are prose, which is not to become columns.
pub(super) fn read(start: usize, out: &mut Fields<'_>) -> Read {
    let source = out.source;
    let bytes = &source.as_bytes()[..line_end(source, start)];
    let (mut at, mut pairs) = (start, 0);
    while at < bytes.len() {
        let key_start = at;
        while !matches!(peek(bytes, at), 0..=b' ' | b'=' | b'"') {
            at += 1;
        }
        let key = &source[key_start..at];
        if key.is_empty() {
            return Unparsable::at(at, "expected a key");
        }
        if out.object.slots.len() == MAX_FIELDS {
            return Unparsable::at(at, TOO_MANY_FIELDS);
        }
        if peek(bytes, at) == b'=' {
            let value;
            (value, at) = read_value(bytes, at + 1, out)?;
            out.push(key, Kind::String, value);
            pairs += 1;
        } else {
            let value = out.object.push(source, "true");
            out.push(key, Kind::Json, value);
        }
        if peek(bytes, at) > b' ' {
            return Unparsable::at(at, "expected a space");
        }
        at = scan::space(bytes, at);
    }
    if pairs == 0 || out.object.slots.len() > 2 * pairs {
        return Unparsable::at(start, "expected key=value pairs");
    }
    Ok(at)
}

fn read_value(
    line: &[u8],
    start: usize,
    out: &mut Fields<'_>,
) -> Result<(Slot, usize), Unparsable> {
    if peek(line, start) != b'"' {
        let end = start + line[start..].iter().take_while(|&&byte| byte > b' ').count();
        return Ok((slot(start..end), end));
    }
    let source = out.source;
    if let Ok((end, escaped)) = scan::string(line, start + 1) {
        let inside = start + 1..end;
        let value = if escaped { json::unescape(source, inside, out.object) } else { slot(inside) };
        return Ok((value, end + 1));
    }
    // Not every writer escapes as JSON does. Such a value is kept as written.
    let mut at = start + 1;
    loop {
        at += match line.get(at) {
            None => return Unparsable::at(start, "a value with no closing quote"),
            Some(b'"') => return Ok((slot(start + 1..at), at + 1)),
            Some(b'\\') => 2,
            Some(_) => 1,
        };
    }
}
