//! Times. An input is a byte that chooses the zone, then a line with a format, then one a value.

use std::path::Path;
use std::sync::Arc;

use super::Target;
use crate::model::Parsed;
use crate::parse::{ParseConfig, Parser, Plan, Sink, TimeConfig};

pub(super) const TIMES: Target = Target { name: "times", run, seeds };

const ZONES: [&str; 4] = ["UTC", "-23:59", "+14", "America/New_York"];

fn run(input: &[u8]) -> bool {
    let Some((&zone, Ok(text))) = input.split_first().map(|(it, rest)| (it, str::from_utf8(rest)))
    else {
        return false;
    };
    let mut lines = text.split('\n');
    let time = TimeConfig {
        field: Some("content".into()),
        format: lines.next().filter(|format| !format.is_empty()).map(String::from),
        zone: Some(ZONES[usize::from(zone) % ZONES.len()].into()),
        ..TimeConfig::default()
    };
    let config = ParseConfig { time, ..ParseConfig::default() };
    let Ok(plan) = Plan::new(&config, usize::MAX, None) else { return false };
    let (mut parser, mut any) = (Parser::new(Arc::new(plan)), AnyTime(false));
    for value in lines {
        parser.parse(Some(value.as_bytes()), value.len(), &mut any).unwrap();
        let _ = crate::parse_time(value);
    }
    any.0
}

struct AnyTime(bool);

impl Sink for AnyTime {
    fn log(&mut self, _: u32, _: usize, log: &Parsed<'_>, _: Option<&[u8]>) {
        let Some(time) = log.time else { return };
        let time = jiff::Timestamp::from_microsecond(time).expect("a log's time is an instant");
        assert!(jiff::tz::TimeZone::UTC.to_datetime(time).year() >= 1);
        self.0 = true;
    }

    fn reject(
        &mut self,
        _: Option<u32>,
        _: usize,
        reason: &'static str,
        _: &str,
        _: Option<&[u8]>,
    ) {
        panic!("a time made its log a reject: {reason}");
    }
}

fn seeds(_: &Path) -> Vec<Vec<u8>> {
    let samples = [
        "\n1700000000.123\n1.7e9\n1700000000123456789\n20231114221320",
        "\n2023-11-15T06:13:20.5+08:00[Asia/Shanghai]\n9999-12-30 22:00:00\n0001-01-01",
        "\n14/Nov/2023:22:13:20 +0000\nTue, 14 Nov 2023 22:13:20 GMT\n2023/11/05 01:30:00 EDT",
        "epochMillis\n-1700000000123.5\n1e3",
        "epochNano\n1700000000123456789",
        "%Y-%m-%d %H:%M:%S.%L %z\n2023-11-14 22:13:20.123 Europe/Paris",
        "%b %e %T\nFeb 29 22:13:20",
        "[%s%.f]\n[1700000000.5]",
        "%G-W%V-%u %I%p %Z é\n2023-W46-2 10PM EST é",
        "yyyy-MM-dd'T'HH:mm:ss[.SSS]XXX\n2023-11-14T22:13:20.123-03:30",
        "EEE, d MMMM yy hh:mm a\nTue, 14 November 23 10:13 PM",
    ];
    samples.iter().map(|sample| [&[3], sample.as_bytes()].concat()).collect()
}
