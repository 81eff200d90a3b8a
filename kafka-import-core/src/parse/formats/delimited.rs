//! A row of values, as in CSV.

use csv_core::ReadRecordResult;

use super::{Fields, Read};
use crate::model::Kind;
use crate::parse::Unparsable;
use crate::parse::object::{Object, slot};

pub(in crate::parse) struct Rows {
    csv: csv_core::Reader,
    names: Vec<String>,
    /// One longer than `names`, so that a value too many shows.
    ends: Vec<usize>,
    row: Vec<u8>,
}

impl Rows {
    pub(super) fn new(names: Vec<String>, delimiter: u8, quote: Option<u8>) -> Self {
        let mut csv = csv_core::ReaderBuilder::new();
        csv.delimiter(delimiter).quoting(quote.is_some()).quote(quote.unwrap_or(b'"'));
        Self { csv: csv.build(), ends: vec![0; names.len() + 1], names, row: vec![0; 256] }
    }

    pub(super) fn is_header(&self, source: &str, object: &Object) -> bool {
        let named = |(name, &value): (&String, _)| {
            object.get(source, value).trim().eq_ignore_ascii_case(name)
        };
        self.names.len() > 1 && self.names.iter().zip(&object.slots).all(named)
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
