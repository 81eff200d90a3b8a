//! The ranges by which readers skip a segment.

use jiff::SignedDuration;
use jiff::civil::DateTime;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::error::{Error, Result};
use crate::model::{Micros, ShardId};

const EPOCH: DateTime = DateTime::constant(1970, 1, 1, 0, 0, 0, 0);
/// The first and last instants of the years 1 to 9999.
const FIRST: Micros = -62_135_596_800_000_000;
const LAST: Micros = 253_402_300_799_999_999;
pub(super) const DAY: Micros = 86_400_000_000;

/// A segment's row count, and inclusive ranges that hold all its values.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Stats {
    pub rows: u64,
    pub time: (Micros, Micros),
    pub shards: (ShardId, ShardId),
    pub topics: Option<(String, String)>,
}

#[derive(Serialize, Deserialize)]
struct Bound {
    #[serde(rename = "_time")]
    time: String,
    #[serde(rename = "_date")]
    date: String,
    #[serde(rename = "_shard")]
    shard: ShardId,
    #[serde(rename = "_topic", default, skip_serializing_if = "Option::is_none")]
    topic: Option<String>,
}

impl Bound {
    fn new(time: Micros, shard: ShardId, topic: Option<String>) -> Self {
        let digits = if time % 1000 == 0 { 3 } else { 6 };
        let time = civil(time);
        Self { time: format!("{time:.digits$}Z"), date: time.date().to_string(), shard, topic }
    }

    fn time(&self) -> Result<Micros> {
        let time: DateTime = self.time.trim_end_matches('Z').parse().map_err(unreadable)?;
        Ok(time.duration_since(EPOCH).as_micros() as Micros)
    }
}

/// The UTC date and time. Unlike `jiff::Timestamp`, it reaches the end of the year 9999.
pub(crate) fn civil(time: Micros) -> DateTime {
    EPOCH.saturating_add(SignedDuration::from_micros(time.clamp(FIRST, LAST)))
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::damaged(format!("a segment's statistics are unreadable: {error}"))
}

impl Stats {
    /// Delta's `add.stats`, whose times are widened to whole milliseconds, but not into the next
    /// day: Spark answers `max(_date)` from these.
    pub(crate) fn to_delta(&self) -> String {
        let (first, last) = self.topics.clone().unzip();
        let (earliest, latest) = (self.time.0.clamp(FIRST, LAST), self.time.1.clamp(FIRST, LAST));
        let floor = |time: Micros, unit: Micros| time - time.rem_euclid(unit);
        let latest = floor(latest + 999, 1000).min(floor(latest, DAY) + DAY - 1);
        json!({
            "numRecords": self.rows,
            "minValues": Bound::new(floor(earliest, 1000), self.shards.0, first),
            "maxValues": Bound::new(latest, self.shards.1, last),
            "nullCount": {"_time": 0, "_date": 0, "_shard": 0},
        })
        .to_string()
    }

    pub(crate) fn from_delta(text: &str) -> Result<Self> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Delta {
            num_records: u64,
            min_values: Bound,
            max_values: Bound,
        }
        let Delta { num_records, min_values: min, max_values: max } =
            serde_json::from_str(text).map_err(unreadable)?;
        // The last millisecond of the year 9999 could not be rounded up.
        let latest = Some(max.time()?).filter(|time| *time < LAST - 999).unwrap_or(LAST);
        Ok(Self {
            rows: num_records,
            time: (min.time()?, latest),
            shards: (min.shard, max.shard),
            topics: min.topic.zip(max.topic),
        })
    }
}
