//! Settings from text, for tests.

use std::path::Path;

use super::document::Document;
use super::node::{Node, Value};
use super::{ImportConfig, file};
use crate::Result;

/// How an import parses, from the keys of its table.
pub(crate) fn parsing(settings: &str) -> Result<ImportConfig> {
    let within = |key: &str, node| Node { at: 0, value: Value::Table(vec![(key.into(), node)]) };
    Document::new(Path::new("test.toml"), settings.as_bytes(), |_| None)?.read(|import, _| {
        file::parsing(&mut within("imports", within("test", import.clone())), None)
    })
}
