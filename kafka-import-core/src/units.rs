//! Sizes, rates, durations and secrets as people write them.

use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};

use crate::{Error, Result};

pub(crate) const KIB: usize = 1 << 10;
pub(crate) const MIB: usize = 1 << 20;

/// A number of bytes, written `"3MiB"`, `"512 KB"` or `1024`. KB, MB and GB are powers of 1,024 too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size(pub u64);

impl Size {
    /// `count` times 2^20 bytes.
    pub const fn mib(count: u64) -> Self {
        Self(count << 20)
    }
}

impl FromStr for Size {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let lower = text.trim().to_ascii_lowercase();
        let stem = lower.trim_end_matches('b').trim_end_matches('i');
        let binary = if stem.ends_with(char::is_alphabetic) { format!("{stem}ib") } else { lower };
        let size: bytesize::ByteSize = binary.parse().map_err(|_| {
            Error::config(format!("\"{text}\" is not a size; write it like \"5MiB\" or \"512KiB\""))
        })?;
        Ok(Self(size.0))
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        bytesize::ByteSize(self.0).display().iec().fmt(f)
    }
}

/// Bytes a second, written `"5MiB"`, `"5MiB/s"` or `"unlimited"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// At most this much each second.
    PerSecond(Size),
    /// As fast as the machine allows.
    Unlimited,
}

impl Rate {
    pub(crate) fn bytes_per_second(self) -> Option<u64> {
        match self {
            Self::PerSecond(size) => Some(size.0),
            Self::Unlimited => None,
        }
    }
}

impl FromStr for Rate {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.trim().trim_end_matches("/s") {
            word if word.eq_ignore_ascii_case("unlimited") => Ok(Self::Unlimited),
            size => size.parse().map(Self::PerSecond).map_err(|_| {
                Error::config(format!("\"{text}\" is not a rate; write \"5MiB\" or \"unlimited\""))
            }),
        }
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from, str::parse)
    }
}

impl<'de> Deserialize<'de> for Rate {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        parsed(from, str::parse)
    }
}

/// Reads a duration such as `500ms`, `15m`, `1h 30m` or `7 days`. A day is 24 hours.
pub(crate) fn parse_duration(text: &str) -> Result<Duration> {
    let days = jiff::SpanRelativeTo::days_are_24_hours();
    let span = text.trim().to_lowercase().parse::<jiff::Span>();
    let duration = span.and_then(|span| span.to_duration(days)).and_then(Duration::try_from);
    duration.map_err(|_| {
        Error::config(format!(
            "\"{text}\" is not a duration; write it like \"500ms\", \"15m\", \"6h\" or \"30d\""
        ))
    })
}

/// For `#[serde(deserialize_with)]` on a [`Duration`].
pub(crate) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Duration, D::Error> {
    parsed(from, parse_duration)
}

/// Deserializes a string, or a number as it would be typed, through `parse`.
pub(crate) fn parsed<'de, D: Deserializer<'de>, T>(
    from: D,
    parse: fn(&str) -> Result<T>,
) -> Result<T, D::Error> {
    struct Typed<T>(fn(&str) -> Result<T>);

    impl<T> de::Visitor<'_> for Typed<T> {
        type Value = T;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a string")
        }

        fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
            self.0(text).map_err(E::custom)
        }

        fn visit_i64<E: de::Error>(self, number: i64) -> Result<T, E> {
            self.visit_str(&number.to_string())
        }
    }

    from.deserialize_any(Typed(parse))
}

/// A password or token, which debug output does not show.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub(crate) fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // The usual error for a wrong type would quote the value.
        String::deserialize(from)
            .map(Self)
            .map_err(|_| de::Error::custom("put the value in quotes"))
    }
}
