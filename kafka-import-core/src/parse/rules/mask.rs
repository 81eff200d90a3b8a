//! Hiding what a regex matches. It always sees text without its JSON escapes.

use std::borrow::Cow;

use crate::model::Kind;
use crate::parse::json::text;
use crate::parse::object::{Object, Value};
use crate::parse::path::Path;
use crate::parse::pattern::Pattern;
use crate::parse::{Mask, compile_regex};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Masker {
    /// `None` for every key and value.
    pub path: Option<Path>,
    pattern: Pattern,
    with: String,
}

impl Masker {
    pub(super) fn new(config: &Mask) -> Result<Self> {
        let pattern = Pattern::new(&config.pattern).map_err(|error| error.about("pattern"))?;
        let regex = &pattern.regex;
        let path = config.field.as_deref().map(Path::new).transpose();
        let path = path.map_err(|error| error.about("field"))?;
        if path.is_none() && regex.is_match("") {
            return Err(Error::config(
                "pattern: matches empty text, so it would mask every key and value; name a field, \
                 or write + for *",
            ));
        }
        let with = config.with.clone().unwrap_or_else(|| "***".into());
        // A reference to no group stands for nothing, so `$1xxxx` would silently drop text.
        for found in compile_regex(r"\$\$|\$\{(\w+)\}|\$([0-9A-Za-z_]+)")?.captures_iter(&with) {
            let Some(name) = found.get(1).or(found.get(2)).map(|name| name.as_str()) else {
                continue;
            };
            let numbered = name.parse().is_ok_and(|group: usize| group < regex.captures_len());
            if !numbered && !regex.capture_names().any(|known| known == Some(name)) {
                return Err(Error::config(format!(
                    "with: the pattern has no group \"{name}\"; end a group's number with braces, as in \"${{1}}xxxx\""
                )));
            }
        }
        Ok(Self { path, pattern, with })
    }

    /// Names the rule without its pattern, which may spell out a secret.
    pub(super) fn describe(&self) -> String {
        let hash = xxhash_rust::xxh32::xxh32(self.pattern.regex.as_str().as_bytes(), 0);
        let place = self.path.as_ref().map_or("every field", |path| &path.0);
        format!("mask pattern {hash:08x} in {place}")
    }

    /// `None` if there is nothing to hide.
    pub(super) fn text(&self, text: &str) -> Option<String> {
        let replace = || self.pattern.suited_to(text).replace_all(text, &self.with).into_owned();
        self.pattern.regex.is_match(text).then(replace)
    }

    /// Bytes that need not be UTF-8; `None` if there is nothing to hide.
    pub(super) fn bytes(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let regex = &self.pattern.regex;
        bytes.utf8_chunks().any(|chunk| regex.is_match(chunk.valid())).then(|| {
            let masked = bytes.utf8_chunks().map(|chunk| {
                let text = regex.replace_all(chunk.valid(), &self.with);
                [text.as_bytes(), chunk.invalid()].concat()
            });
            masked.flatten().collect()
        })
    }

    /// A number that matches becomes a string, and so do those inside objects and arrays.
    pub(super) fn value(&self, object: &mut Object, source: &str, value: Value) -> Value {
        let text = object.get(source, value.1);
        let masked = match value.0 {
            Kind::Null => None,
            Kind::Json if text.starts_with(['{', '[']) => self.json(text).map(|t| (Kind::Json, t)),
            _ => self.text(text).map(|text| (Kind::String, text)),
        };
        masked.map_or(value, |(kind, text)| (kind, object.push(source, &text)))
    }

    fn json(&self, json: &str) -> Option<String> {
        let (mut out, mut copied, mut at) = (String::new(), 0, 0);
        for token in text::tokens(json) {
            let plain = match token.as_bytes()[0] {
                b'"' => Some(text::unescaped(&token[1..token.len() - 1])),
                b'-' | b'0'..=b'9' | b't' | b'f' => Some(Cow::from(token)),
                _ => None,
            };
            if let Some(masked) = plain.and_then(|plain| self.text(&plain)) {
                out.push_str(&json[copied..at]);
                text::quote(&masked, &mut out);
                copied = at + token.len();
            }
            at += token.len();
        }
        (copied > 0).then(|| out + &json[copied..])
    }
}
