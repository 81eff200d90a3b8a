//! Java's date patterns, such as `yyyy-MM-dd HH:mm:ss`, as strftime.

use crate::{Error, Result};

pub(super) fn translate(pattern: &str) -> Result<String> {
    let (mut out, mut quoted) = (String::new(), false);
    let mut chars = pattern.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '\'' if chars.next_if_eq(&'\'').is_some() => out.push('\''),
            '\'' => quoted = !quoted,
            _ if quoted || !c.is_ascii_alphabetic() => out.push(c),
            _ => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&c)).count();
                out.push_str(directive(c, count)?);
            }
        }
    }
    if quoted {
        return Err(Error::config("a ' in the Java pattern is not closed"));
    }
    // Java reads `hh` with no AM or PM, and people write it for the hour of the day.
    if !out.contains("%p") {
        out = out.replace("%I", "%H");
    }
    // Beside a month, `DD` can only mean its day.
    if ["%m", "%b", "%B"].iter().any(|month| out.contains(month)) {
        out = out.replace("%j", "%d");
    }
    // An optional fraction is the one optional section with a strftime form.
    Ok(out.replace("[.%f]", "%.f"))
}

fn directive(letter: char, count: usize) -> Result<&'static str> {
    Ok(match (letter, count) {
        ('y' | 'u' | 'Y', 2) => "%y",
        ('y' | 'u' | 'Y', _) => "%Y",
        ('M' | 'L', 1 | 2) => "%m",
        ('M' | 'L', 3) => "%b",
        ('M' | 'L', _) => "%B",
        ('d', _) => "%d",
        ('D', _) => "%j",
        ('E', ..=3) => "%a",
        ('E', _) => "%A",
        ('H', _) => "%H",
        ('h', _) => "%I",
        ('a', _) => "%p",
        ('m', _) => "%M",
        ('s', _) => "%S",
        ('S', _) => "%f",
        ('X' | 'x' | 'Z' | 'z' | 'O' | 'V', _) => "%z",
        _ => {
            return Err(Error::config(format!(
                "'{letter}' is not a supported letter of a Java pattern (quote literal text, as in 'T')"
            )));
        }
    })
}
