//! A time format that the user spelt out.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use jiff::fmt::strtime::{self, BrokenDownTime};
use jiff::tz::TimeZone;

use super::{java, micros, place};
use crate::model::Micros;
use crate::{Error, Result, clock};

/// A strftime format. Its zone is read apart, so that any spelling of one is understood.
#[derive(Clone)]
pub(super) struct Layout {
    /// Without the zone.
    format: String,
    /// Where in `format` the zone stood.
    zone_at: Option<usize>,
}

impl Layout {
    /// From strftime or, if it has no `%`, from a Java pattern.
    pub(super) fn new(format: &str) -> Result<Self> {
        let strftime = if format.contains('%') { format.into() } else { java::translate(format)? };
        // Ruby and Fluentd write milliseconds as %L.
        let mut format = strftime.replace("%L", "%f");
        let mut zones = ["%z", "%:z", "%Z", "%Q", "%:Q"].into_iter();
        let zone = zones.find_map(|zone| format.find(zone).map(|at| at..at + zone.len()));
        let zone_at = zone.map(|zone| {
            format.replace_range(zone.clone(), "");
            zone.start
        });
        let layout = Self { format, zone_at };
        layout.prove(&strftime)?;
        Ok(layout)
    }

    /// Checks that a time written in the format is read back as the same day.
    fn prove(&self, strftime: &str) -> Result<()> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Error::config(format!(
                "{cause}; write it like \"%Y-%m-%d %H:%M:%S\" or \"yyyy-MM-dd HH:mm:ss\""
            ))
        };
        let sample = clock::now().in_tz("UTC").map_err(|error| unusable(&error))?;
        let sample = sample.with().hour(0).subsec_nanosecond(123_000_000).build();
        let sample = sample.map_err(|error| unusable(&error))?;
        let text = strtime::format(strftime.replace("%L", "%f"), &sample);
        let read = self.read(&text.map_err(|error| unusable(&error))?, &TimeZone::UTC);
        let day = |time: Micros| time.div_euclid(86_400_000_000);
        if read.map(day) != Some(day(micros(sample.timestamp()))) {
            return Err(unusable(&"it must give a month and a day, and AM or PM for 12 hours"));
        }
        Ok(())
    }

    pub(super) fn read(&self, text: &str, zone: &TimeZone) -> Option<Micros> {
        let (mut parts, stated) = match self.zone_at {
            None => (BrokenDownTime::parse(&self.format, text).ok()?, ""),
            Some(at) => self.split_zone(at, text)?,
        };
        if let Some(time) = parts.timestamp() {
            return Some(micros(time));
        }
        // `yyyy` would take the `23` of a two-digit year for the year 23.
        if parts.year().is_some_and(|year| year < 100) {
            return None;
        }
        if parts.year().is_some() || parts.iso_week_year().is_some() {
            return place(parts.to_datetime().ok()?, stated, zone);
        }
        // Syslog leaves the year out: take the latest that does not put the log in the future.
        let limit = clock::now() + SignedDuration::from_hours(48);
        let this_year = TimeZone::UTC.to_datetime(limit).year();
        (this_year - 4..=this_year).rev().find_map(|year| {
            parts.set_year(Some(year)).ok()?;
            let time: DateTime = parts.to_datetime().ok()?;
            place(time, stated, zone).filter(|&time| time <= micros(limit))
        })
    }

    fn split_zone<'a>(&self, at: usize, text: &'a str) -> Option<(BrokenDownTime, &'a str)> {
        let (parts, len) = BrokenDownTime::parse_prefix(&self.format[..at], text).ok()?;
        let (before, rest) = text.split_at_checked(len)?;
        let in_zone = |c: char| c.is_ascii_alphanumeric() || "+-:/_".contains(c);
        let after = rest.trim_start_matches(in_zone);
        let stated = &rest[..rest.len() - after.len()];
        if at == self.format.len() && after.is_empty() {
            return Some((parts, stated));
        }
        Some((BrokenDownTime::parse(&self.format, [before, after].concat()).ok()?, stated))
    }
}
