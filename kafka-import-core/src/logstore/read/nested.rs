//! Finding values inside the JSON text of a field.

use std::borrow::Cow;
use std::fmt;

use serde::de::{DeserializeSeed, Deserializer, IgnoredAny, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::rows::Value;
use crate::model::Kind;

/// Offers what `.a.b` names in some JSON. Keys may repeat, and may have dots of their own.
pub(super) fn descend(json: &[u8], path: &str, offer: &mut dyn FnMut(Value<'_>)) {
    if let (Some(path), [b'{', ..]) = (path.strip_prefix('.'), json) {
        // The text was checked when it was stored, and that bounded its depth too.
        let _ = serde_json::Deserializer::from_slice(json).deserialize_map(Members { path, offer });
    }
}

struct Members<'a> {
    path: &'a str,
    offer: &'a mut dyn FnMut(Value<'_>),
}

impl<'de> Visitor<'de> for Members<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<(), A::Error> {
        while let Some(key) = members.next_key_seed(Unquoted)? {
            let Some(rest) = self.path.as_bytes().strip_prefix(&*key) else {
                members.next_value::<IgnoredAny>()?;
                continue;
            };
            let text = members.next_value::<&RawValue>()?.get();
            if !rest.is_empty() {
                let rest = self.path.get(key.len()..).unwrap_or_default();
                descend(text.as_bytes(), rest, self.offer);
                continue;
            }
            let string = text.starts_with('"').then(|| serde_json::Deserializer::from_str(text));
            let string = string.and_then(|mut it| Unquoted.deserialize(&mut it).ok());
            let (kind, text) = match string.as_deref().filter(|it| str::from_utf8(it).is_ok()) {
                Some(string) => (Kind::String, string),
                None => (Kind::Json, text.as_bytes()),
            };
            (self.offer)(Value { kind, text, plain: false });
        }
        Ok(())
    }
}

/// A string without its quotes and escapes. As bytes, half a surrogate pair is no error.
struct Unquoted;

impl<'de> DeserializeSeed<'de> for Unquoted {
    type Value = Cow<'de, [u8]>;

    fn deserialize<D: Deserializer<'de>>(self, string: D) -> Result<Self::Value, D::Error> {
        string.deserialize_bytes(self)
    }
}

impl<'de> Visitor<'de> for Unquoted {
    type Value = Cow<'de, [u8]>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_bytes<E>(self, bytes: &'de [u8]) -> Result<Self::Value, E> {
        Ok(bytes.into())
    }

    fn visit_bytes<E>(self, bytes: &[u8]) -> Result<Self::Value, E> {
        Ok(bytes.to_vec().into())
    }
}
