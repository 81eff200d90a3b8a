//! A reject as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Serialize, Serializer};
use serde_json::{Value, json};

use super::Reject;

/// Its fields by name. As in a log's JSON, bytes are a string if they are UTF-8, and
/// `{"base64": …}` if not.
impl Serialize for Reject {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let headers = (self.headers.iter())
            .map(|(key, value)| json!({"key": bytes(key), "value": value.as_deref().map(bytes)}));
        to.collect_map([
            ("received", json!(self.received)),
            ("import", json!(self.import)),
            ("topic", json!(self.topic)),
            ("partition", json!(self.partition)),
            ("generation", json!(self.generation)),
            ("offset", json!(self.offset)),
            ("item", json!(self.item)),
            ("reason", json!(self.reason)),
            ("detail", json!(self.detail)),
            ("size", json!(self.size)),
            ("batch", json!(self.batch)),
            ("records", json!(self.records)),
            ("end_offset", json!(self.end_offset)),
            ("withheld", json!(self.withheld)),
            ("kafka_time", json!(self.kafka_time)),
            ("key", self.key.as_deref().map(bytes).into()),
            ("headers", headers.collect()),
            ("bytes", self.bytes.as_deref().map(bytes).into()),
        ])
    }
}

fn bytes(bytes: &[u8]) -> Value {
    str::from_utf8(bytes).map_or_else(|_| json!({"base64": STANDARD.encode(bytes)}), Value::from)
}
