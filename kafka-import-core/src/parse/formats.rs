//! The formats that give a log fields, behind one call that reads the next record.

use csv_core::ReadRecordResult;
use regex::{CaptureLocations, Regex};

use super::json::scan::{self, peek};
use super::object::{MAX_FIELDS, Object, TOO_MANY_FIELDS, slot};
use super::plan::compile_regex;
use super::shapes::Shapes;
use super::{Format, ParseField, Unparsable, json};
use crate::model::{Kind, Slot};
use crate::{Error, Result};

/// One line of an access log. The referer and agent are absent from the common format.
const COMBINED: &str = concat!(
    r"^(?<remote_addr>[^ ]+) (?<ident>[^ ]+) (?<remote_user>[^\[]+) \[(?<time>[^\]]+)\] ",
    r#""(?<request>(?:[^"\\]|\\.)*)" (?<status>[0-9]{3}|-) (?<bytes>[0-9]+|-)"#,
    r#"(?: "(?<referer>(?:[^"\\]|\\.)*)" "(?<user_agent>(?:[^"\\]|\\.)*)")?(?: +(?<rest>.+))?$"#,
);

/// A format with its settings checked.
#[derive(Clone)]
pub(super) enum Syntax {
    Json,
    Logfmt,
    Delimited { names: Vec<String>, delimiter: u8, quote: Option<u8> },
    Regex(Regex),
    Combined(Regex),
}

impl Syntax {
    /// `None` for plain text. Only the format and its settings are read from `config`.
    pub(super) fn new(config: &ParseField) -> Result<Option<Self>> {
        for (key, set, format, name) in [
            ("pattern", config.pattern.is_some(), Format::Regex, "regex"),
            ("fields", !config.fields.is_empty(), Format::Delimited, "delimited"),
            ("delimiter", config.delimiter.is_some(), Format::Delimited, "delimited"),
            ("quote", config.quote.is_some(), Format::Delimited, "delimited"),
        ] {
            if set && config.format != format {
                return Err(Error::config(format!("{key}: only applies with format = \"{name}\"")));
            }
        }
        Ok(Some(match config.format {
            Format::Text => return Ok(None),
            Format::Json => Self::Json,
            Format::Logfmt => Self::Logfmt,
            Format::Delimited => Self::delimited(config)?,
            Format::Regex => Self::regex(config.pattern.as_deref())?,
            Format::Combined => Self::Combined(compile_regex(COMBINED)?),
        }))
    }

    fn regex(pattern: Option<&str>) -> Result<Self> {
        let pattern = pattern.ok_or_else(|| Error::config("format: \"regex\" needs a pattern"))?;
        let regex = compile_regex(pattern).map_err(|error| error.about("pattern"))?;
        if regex.capture_names().flatten().next().is_none() {
            return Err(Error::config("pattern: name at least one group, like (?<level>\\w+)"));
        }
        Ok(Self::Regex(regex))
    }

    fn delimited(config: &ParseField) -> Result<Self> {
        if config.fields.is_empty() {
            return Err(Error::config(
                "format: \"delimited\" needs the values' names, like fields = [\"time\", \"level\"]",
            ));
        }
        let character = |key: &str, text: &str| match text.as_bytes() {
            b"\\t" | b"tab" => Ok(b'\t'),
            &[byte] if !matches!(byte, b'\r' | b'\n') => Ok(byte),
            _ => Err(Error::config(format!("{key}: must be one ASCII character, not a line end"))),
        };
        let delimiter = character("delimiter", config.delimiter.as_deref().unwrap_or(","))?;
        let quote = match config.quote.as_deref().unwrap_or("\"") {
            "" => None,
            quote => Some(character("quote", quote)?),
        };
        if quote == Some(delimiter) {
            return Err(Error::config("delimiter: must differ from the quote"));
        }
        Ok(Self::Delimited { names: config.fields.clone(), delimiter, quote })
    }

    pub(super) fn reader(&self) -> Reader {
        match self.clone() {
            Self::Json => Reader::Json,
            Self::Logfmt => Reader::Logfmt,
            Self::Delimited { names, delimiter, quote } => {
                let mut csv = csv_core::ReaderBuilder::new();
                csv.delimiter(delimiter).quoting(quote.is_some()).quote(quote.unwrap_or(b'"'));
                let ends = vec![0; names.len() + 1];
                Reader::Delimited(Box::new(Rows {
                    csv: csv.build(),
                    names,
                    ends,
                    row: vec![0; 256],
                }))
            }
            Self::Regex(regex) => Reader::Regex(Groups::new(regex)),
            Self::Combined(regex) => Reader::Combined(Groups::new(regex)),
        }
    }
}

/// One worker's state for reading a [`Syntax`].
pub(super) enum Reader {
    Json,
    Logfmt,
    Delimited(Box<Rows>),
    Regex(Groups),
    Combined(Groups),
}

type Read = std::result::Result<usize, Unparsable>;

impl Reader {
    /// Where the next record starts, from `at` on: the end of `source` if there is none.
    #[inline]
    pub(super) fn skip(&self, source: &str, at: usize) -> usize {
        match self {
            Self::Regex(_) => at,
            // Spaces and tabs may belong to a row's first value.
            Self::Delimited(_) => {
                source.len() - source[at..].trim_start_matches(['\r', '\n']).len()
            }
            _ => scan::space(source.as_bytes(), at),
        }
    }

    /// Reads the record at `at` into `object`, and returns the position after it.
    #[inline]
    pub(super) fn read(
        &mut self,
        source: &str,
        at: usize,
        shapes: &mut Shapes,
        object: &mut Object,
    ) -> Read {
        object.clear();
        object.node = Shapes::PLAIN;
        let mut out = Fields { source, shapes, object };
        match self {
            Self::Json => json::read(source, at, out.shapes, out.object),
            Self::Logfmt => logfmt(at, &mut out),
            Self::Delimited(rows) => rows.read(at, &mut out),
            Self::Regex(groups) => groups.read(at, source.len(), &mut out),
            Self::Combined(groups) => groups.read(at, line_end(source, at), &mut out),
        }
    }

    /// Whether the record just read only names the values, as the first row of a CSV file does.
    #[inline]
    pub(super) fn is_header(&self, source: &str, object: &Object) -> bool {
        let Self::Delimited(rows) = self else { return false };
        let named = |(name, &value): (&String, _)| object.get(source, value) == name;
        rows.names.len() > 1 && rows.names.iter().zip(&object.slots).all(named)
    }
}

/// The object being built.
struct Fields<'a> {
    source: &'a str,
    shapes: &'a mut Shapes,
    object: &'a mut Object,
}

impl Fields<'_> {
    #[inline]
    fn push(&mut self, key: &str, kind: Kind, value: Slot) {
        self.object.node = self.shapes.field(self.object.node, key, kind);
        self.object.slots.push(value);
    }
}

fn line_end(source: &str, at: usize) -> usize {
    memchr::memchr(b'\n', &source.as_bytes()[at..]).map_or(source.len(), |len| at + len)
}

/// A key alone is `true`. Words outnumbering pairs are prose, which is not to become columns.
fn logfmt(start: usize, out: &mut Fields<'_>) -> Read {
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
            (value, at) = logfmt_value(bytes, at + 1, out)?;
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

fn logfmt_value(
    line: &[u8],
    start: usize,
    out: &mut Fields<'_>,
) -> std::result::Result<(Slot, usize), Unparsable> {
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

pub(super) struct Rows {
    csv: csv_core::Reader,
    names: Vec<String>,
    /// One longer than `names`, so that a value too many shows.
    ends: Vec<usize>,
    row: Vec<u8>,
}

impl Rows {
    fn read(&mut self, start: usize, out: &mut Fields<'_>) -> Read {
        let bytes = out.source.as_bytes();
        let (mut at, mut len, mut count) = (start, 0, 0);
        self.csv.reset();
        loop {
            // A last row gets the line end it lacks, which only an open quote can swallow.
            let input = if at < bytes.len() { &bytes[at..] } else { b"\n" };
            let (result, read, written, ended) =
                self.csv.read_record(input, &mut self.row[len..], &mut self.ends[count..]);
            (at, len, count) = (at + read, len + written, count + ended);
            match result {
                ReadRecordResult::OutputFull => self.row.resize(2 * self.row.len(), 0),
                ReadRecordResult::InputEmpty if at <= bytes.len() => {}
                ReadRecordResult::InputEmpty => {
                    return Unparsable::at(start, "a value with no closing quote in the row");
                }
                _ => break,
            }
        }
        if count != self.names.len() {
            return Unparsable::at(start, "more or fewer values than `fields` names in the row");
        }
        // Only ASCII was taken out of valid text, so nothing is replaced.
        let row = out.object.push(out.source, &String::from_utf8_lossy(&self.row[..len]));
        let mut from = row.start as usize;
        for (name, end) in self.names.iter().zip(&self.ends) {
            let to = row.start as usize + end;
            out.push(name, Kind::String, slot(from..to));
            from = to;
        }
        Ok(at.min(bytes.len()))
    }
}

pub(super) struct Groups {
    regex: Regex,
    found: CaptureLocations,
}

impl Groups {
    fn new(regex: Regex) -> Self {
        Self { found: regex.capture_locations(), regex }
    }

    /// Groups that take no part in the match are left out.
    fn read(&mut self, start: usize, end: usize, out: &mut Fields<'_>) -> Read {
        let text = out.source[start..end].trim_end_matches(['\r', '\n']);
        if self.regex.captures_read(&mut self.found, text).is_none() {
            return Unparsable::at(start, "no match for the format's pattern");
        }
        for (group, name) in self.regex.capture_names().enumerate() {
            if let (Some(name), Some((from, to))) = (name, self.found.get(group)) {
                out.push(name, Kind::String, slot(start + from..start + to));
            }
        }
        Ok(end)
    }
}
