//! The manual against the code.

use std::collections::BTreeSet;
use std::path::Path;

use super::document::Document;
use super::file::{self, TOP_KEYS, http_keys, import_keys, keys_of, logstore_keys};
use crate::{
    AlarmConfig, ColumnConfig, Condition, ConnectionConfig, Mask, ParseField, Rename, Rule,
    SaslConfig, ServerConfig, TimeConfig, TlsConfig,
};

fn page(name: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs").join(name);
    std::fs::read_to_string(path).unwrap()
}

/// The words in code marks in the first column of the tables under a heading.
fn keys_under<'a>(page: &'a str, heading: &str) -> BTreeSet<&'a str> {
    let (_, section) = page.split_once(&format!("# {heading}\n")).expect(heading);
    let rows = section.lines().take_while(|line| !line.starts_with("##"));
    let cells = rows.filter_map(|row| row.strip_prefix('|')?.split('|').next());
    cells.flat_map(|cell| cell.split('`').skip(1).step_by(2)).collect()
}

#[test]
fn the_manual_lists_exactly_the_keys_that_exist() {
    let page = page("configuration.md");
    let connection = keys_of::<ConnectionConfig>();
    let import: Vec<_> = import_keys().into_iter().filter(|k| !connection.contains(k)).collect();
    for (heading, keys) in [
        ("Top level", &TOP_KEYS[..]),
        ("Logstores", &logstore_keys()),
        ("HTTP", &http_keys()),
        ("Server", keys_of::<ServerConfig>()),
        ("Alarms", keys_of::<AlarmConfig>()),
        ("Imports", &import),
        ("Connections", connection),
        ("TLS", keys_of::<TlsConfig>()),
        ("SASL", keys_of::<SaslConfig>()),
        ("Time", keys_of::<TimeConfig>()),
        ("Columns and schemas", keys_of::<ColumnConfig>()),
        ("Rules", keys_of::<Rule>()),
        ("Keep and drop", keys_of::<Condition>()),
        ("Rename", keys_of::<Rename>()),
        ("Mask", keys_of::<Mask>()),
        ("Parse", keys_of::<ParseField>()),
    ] {
        let keys: BTreeSet<_> = keys.iter().copied().collect();
        assert_eq!(keys_under(&page, heading), keys, "docs/configuration.md, under {heading}");
    }
}

#[test]
fn the_examples_load() {
    let start = "[logstores.app]\nurl = 'a'\n[imports.app]\nbrokers = 'a:1'\ntopics = 'a'\n";
    for page in ["configuration.md", "parsing.md", "http.md"].map(page) {
        let blocks = page.split("```toml\n").skip(1).filter_map(|rest| rest.split("```").next());
        let loaded = blocks.map(|block| {
            let text =
                if block.contains("[logstores.") { block.into() } else { [start, block].concat() };
            let document = Document::new(Path::new(block), text.as_bytes(), |_| Some("x".into()));
            document.unwrap().read(file::config).unwrap()
        });
        assert_ne!(loaded.count(), 0);
    }
}
