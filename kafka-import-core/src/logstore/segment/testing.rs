//! Logs for tests, and segments of them.

use bytes::Bytes;

use super::{Catalog, Encoded, Origin, Row, SegmentWriter};
use crate::model::{Body, Column, Kind, Micros, Parsed, Shape, ShardId, Slot, Text, Typed};

/// 2023-11-14T22:13:20Z.
pub(crate) const TIME: Micros = 1_700_000_000_000_000;

/// A log and all that is stored beside it. Its offset is its index in the segment.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sample {
    pub text: Option<String>,
    /// Keys and their values' JSON.
    pub object: Option<Vec<(String, String)>>,
    pub raw: Option<Vec<u8>>,
    /// A string's slot points into `declared_text`.
    pub declared: Vec<Typed>,
    pub declared_text: String,
    pub key: Option<Vec<u8>>,
    pub headers: Vec<(Vec<u8>, Option<Vec<u8>>)>,
    pub shard: ShardId,
    pub item: u32,
    pub time: Micros,
    pub kafka_time: Option<Micros>,
    pub topic: Option<&'static str>,
}

impl Sample {
    pub(crate) fn tombstone() -> Self {
        Self { time: TIME, kafka_time: Some(TIME), topic: Some("web"), ..Self::default() }
    }

    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self { text: Some(text.into()), ..Self::tombstone() }
    }

    pub(crate) fn object<K: ToString, V: ToString>(
        members: impl IntoIterator<Item = (K, V)>,
    ) -> Self {
        let members = members.into_iter().map(|(key, json)| (key.to_string(), json.to_string()));
        Self { object: Some(members.collect()), ..Self::tombstone() }
    }

    /// The object on one line, worked out without the reader's code.
    pub(crate) fn json(&self) -> Option<String> {
        let member = |(key, json): &(String, String)| format!("{}:{json}", serde_json::json!(key));
        let members: Vec<_> = self.object.as_ref()?.iter().map(member).collect();
        Some(format!("{{{}}}", members.join(",")))
    }

    /// Calls `take` with the log as a parser would hand it over. `shape` is the last one used.
    pub(crate) fn parsed(&self, shape: &mut Shape, take: impl FnOnce(&Parsed<'_>)) {
        let (mut fields, mut slots, mut scratch) = (Vec::new(), Vec::new(), String::new());
        for (key, json) in self.object.iter().flatten() {
            let (kind, value) = match json.as_bytes() {
                b"null" => (Kind::Null, String::new()),
                [b'"', ..] => (Kind::String, serde_json::from_str(json).unwrap()),
                _ => (Kind::Json, json.clone()),
            };
            let start = (self.declared_text.len() + scratch.len()) as u32;
            slots.push(Slot { start, len: value.len() as u32 });
            scratch += &value;
            fields.push((key.clone(), kind));
        }
        if shape.fields != fields {
            *shape = Shape::new(fields);
        }
        let body = match (&self.object, &self.text) {
            (Some(_), _) => Body::Object(shape, &slots),
            (None, text) => text.as_deref().map_or(Body::Tombstone, Body::Text),
        };
        let text = Text { source: self.declared_text.as_bytes(), scratch: scratch.as_bytes() };
        take(&Parsed {
            body,
            time: None,
            raw: self.raw.as_deref(),
            declared: &self.declared,
            text,
        });
    }
}

/// Pushes the samples, and returns the most memory that the writer reported meanwhile.
pub(crate) fn push_all(writer: &mut SegmentWriter, samples: &[Sample]) -> usize {
    let (mut shape, mut last_topic, mut memory) = (Shape::new(Vec::new()), None, 0);
    for (offset, sample) in (0..).zip(samples) {
        let Sample { shard, item, time, kafka_time, topic, .. } = *sample;
        if last_topic.replace(topic) != Some(topic) {
            let partition = topic.map(|_| 0);
            writer.origin(Origin {
                import: "app",
                topic,
                partition,
                generation: 0,
                received: TIME,
            });
        }
        let row = Row { shard, offset, item, time, kafka_time, key: sample.key.as_deref() };
        let headers = sample.headers.iter().map(|(name, value)| (&name[..], value.as_deref()));
        sample.parsed(&mut shape, |log| writer.push(row, headers, log));
        memory = writer.memory().max(memory);
    }
    memory
}

pub(crate) fn encode(catalog: &Catalog, declared: &[Column], samples: &[Sample]) -> Encoded {
    let mut writer = SegmentWriter::new();
    writer.begin(catalog, declared);
    push_all(&mut writer, samples);
    writer.finish().unwrap().unwrap()
}

pub(crate) fn bytes(segment: &Encoded) -> Bytes {
    segment.file.clone().into()
}
