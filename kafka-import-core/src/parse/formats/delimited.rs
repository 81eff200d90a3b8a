//! A row of values, as in CSV.

use csv_core::ReadRecordResult;

use super::{Fields, Read};
use crate::model::Kind;
use crate::parse::Unparsable;
use crate::parse::object::{Object, slot};
use crate::parse::utf8::utf8;

pub(in crate::parse) struct Rows {
    csv: csv_core::Reader,
    names: Vec<String>,
    delimiter: u8,
    /// With room for a delimiter at the row's end, and for a value too many to show.
    ends: Vec<usize>,
    row: Vec<u8>,
}

impl Rows {
    pub(super) fn new(names: Vec<String>, delimiter: u8, quote: Option<u8>) -> Self {
        let mut csv = csv_core::ReaderBuilder::new();
        csv.delimiter(delimiter).quoting(quote.is_some()).quote(quote.unwrap_or(b'"'));
        Self {
            csv: csv.build(),
            ends: vec![0; names.len() + 2],
            names,
            delimiter,
            row: vec![0; 256],
        }
    }

    /// Passes blank lines. Spaces at the start of a row belong to its first value.
    pub(super) fn skip(&self, source: &str, at: usize) -> usize {
        let is_blank = |byte: &&u8| byte.is_ascii_whitespace() && **byte != self.delimiter;
        let rest = &source.as_bytes()[at..];
        let blank = &rest[..rest.iter().take_while(is_blank).count()];
        if blank.len() == rest.len() {
            return source.len();
        }
        at + blank.iter().rposition(|byte| matches!(byte, b'\r' | b'\n')).map_or(0, |end| end + 1)
    }

    pub(super) fn is_header(&self, source: &str, object: &Object) -> bool {
        let named = |(name, &value): (&String, _)| is_name(object.get(source, value), name);
        self.names.len() > 1 && self.names.iter().zip(&object.slots).all(named)
    }

    /// Such a header shows that the rows after it would get the wrong names.
    fn is_shuffled_header(&self, source: &str, object: &Object) -> bool {
        let values = || object.slots.iter().map(|&value| object.get(source, value));
        self.names.len() > 1
            && self.names.iter().all(|name| values().any(|value| is_name(value, name)))
            && !self.is_header(source, object)
    }

    pub(super) fn read(&mut self, start: usize, out: &mut Fields<'_>) -> Read {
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
        let wanted = self.names.len();
        if count < wanted {
            return Unparsable::at(
                start,
                "fewer values than `fields` (see `delimiter`) in the row",
            );
        }
        // Some writers end every value with the delimiter, the last one too.
        if count > wanted + 1 || self.ends[wanted - 1] != len {
            return Unparsable::at(start, "more values than `fields` in the row");
        }
        let row = utf8(&self.row[..len]).expect("only ASCII was taken out of valid text");
        let row = out.object.push(out.source, row);
        let mut from = row.start as usize;
        for (name, end) in self.names.iter().zip(&self.ends) {
            let to = row.start as usize + end;
            out.push(name, Kind::String, slot(from..to));
            from = to;
        }
        if self.is_shuffled_header(out.source, out.object) {
            return Unparsable::at(start, "a header in another order than `fields`");
        }
        Ok(at.min(bytes.len()))
    }
}

fn is_name(value: &str, name: &str) -> bool {
    value.trim_ascii().eq_ignore_ascii_case(name)
}
