//! Results on stdout: tables and JSON, and numbers as people read them.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;

use comfy_table::Table;
use indicatif::HumanCount;
use jiff::Timestamp;
use kafka_import_core::Size;
use serde::Serialize;

/// Like `println!`, but a closed pipe is an error and not a panic.
pub(crate) fn line(text: impl Display) -> io::Result<()> {
    writeln!(io::stdout(), "{text}")
}

/// For chunks that are whole lines already, which the standard stream's line buffer would only copy.
pub(crate) fn unbuffered() -> io::Result<File> {
    io::stdout().as_fd().try_clone_to_owned().map(File::from)
}

pub(crate) fn json(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string_pretty(value)?)
}

pub(crate) fn json_line(value: &impl Serialize) -> io::Result<()> {
    line(serde_json::to_string(value)?)
}

/// Prints aligned columns. Control characters in cells are shown, not obeyed.
pub(crate) fn table<R: IntoIterator<Item = String>>(
    header: &[&str],
    rows: impl IntoIterator<Item = R>,
) -> io::Result<()> {
    let mut table = Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(header.iter().map(|name| visible(name)));
    table.add_rows(rows.into_iter().map(|row| row.into_iter().map(|cell| visible(&cell))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    line(table.trim_fmt())
}

pub(crate) fn visible(text: &str) -> String {
    text.chars()
        .map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() })
        .collect()
}

/// `1 log`, `2,000 logs`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(count), if count == 1 { "" } else { "s" })
}

pub(crate) fn number(count: u64) -> String {
    HumanCount(count).to_string()
}

pub(crate) fn shard_rate(bytes: Option<u64>) -> String {
    bytes.map_or("an unlimited rate".into(), |bytes| format!("{}/s each", Size(bytes)))
}

pub(crate) fn time(time: Timestamp) -> String {
    format!("{time:.0}")
}
