//! Times that are understood with no format. None of them leaves day and month in doubt.

use std::sync::LazyLock;

use jiff::civil::{DateTime, Time};
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;

use super::layout::Layout;
use super::{epoch, micros, place};
use crate::model::Micros;

/// Tried in order on what is not RFC 3339, each with and without a zone after it.
const LAYOUTS: [&str; 12] = [
    "%d/%b/%Y:%H:%M:%S%.f",
    "%Y/%m/%d %H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S%.f",
    "%Y-%m-%dT%H:%M:%S%.f",
    "%Y-%m-%d %H:%M:%S,%f",
    "%Y-%m-%d %H:%M:%S:%f",
    "%Y-%m-%d_%H:%M:%S%.f",
    "%Y.%m.%d %H:%M:%S%.f",
    "%a, %d %b %Y %H:%M:%S",
    "%d-%b-%Y %H:%M:%S%.f",
    "%d %b %Y %H:%M:%S%.f",
    "%b %d, %Y %H:%M:%S%.f",
];

pub(super) fn read(text: &str, zone: &TimeZone) -> Option<Micros> {
    if text.as_bytes().get(4) == Some(&b'-') {
        return iso(text, zone).or_else(|| near(text, zone));
    }
    epoch(text, unit).or_else(|| near(text, zone)).or_else(|| iso(text, zone))
}

/// The unit that puts `count` between 1979 and 2286. Dates such as 20231114 fit none.
fn unit(count: i64) -> Option<u32> {
    [9, 6, 3, 0]
        .into_iter()
        .find(|places| (300_000_000..10_000_000_000).contains(&(count / 10i64.pow(9 - places))))
}

fn iso(text: &str, zone: &TimeZone) -> Option<Micros> {
    let pieces = Pieces::parse(text).ok()?;
    let time = DateTime::from_parts(pieces.date(), pieces.time().unwrap_or(Time::midnight()));
    match pieces.to_numeric_offset() {
        Some(offset) => offset.to_timestamp(time).ok().map(micros),
        None => place(time, "", pieces.to_time_zone().ok()?.as_ref().unwrap_or(zone)),
    }
}

fn near(text: &str, zone: &TimeZone) -> Option<Micros> {
    static COMPACT: LazyLock<Option<Layout>> = LazyLock::new(|| Layout::new("%Y%m%d%H%M%S").ok());
    if !text.contains(':') {
        return COMPACT.as_ref().filter(|_| text.len() == 14)?.read(text, zone);
    }
    LAYOUTS.iter().find_map(|layout| {
        let (parts, len) = jiff::fmt::strtime::BrokenDownTime::parse_prefix(layout, text).ok()?;
        // Go follows the offset with the zone's abbreviation.
        let stated = text.get(len..)?.split_ascii_whitespace().next().unwrap_or_default();
        // A year of two digits would leave the order in doubt.
        let time = parts.to_datetime().ok().filter(|time| time.year() >= 1000)?;
        place(time, stated, zone)
    })
}
