use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use base64::prelude::*;
use serde_json::{Value, json};
use tempfile::TempDir;

pub(crate) fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../fixtures").join(name)
}

pub(crate) fn wait_until(mut condition: impl FnMut() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "waited a minute in vain");
        std::thread::sleep(Duration::from_millis(10));
    }
}

pub(crate) fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// A folder to run commands in, where the configuration is `kimport.toml` and the store `store`.
pub(crate) struct Folder(TempDir);

pub(crate) struct Done {
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub(crate) fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    /// A folder configured as by [`configure`](Self::configure).
    pub(crate) fn replaying(name: &str, store: &str, import: &str) -> Self {
        let folder = Self::new();
        folder.configure(name, store, import);
        folder
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// Makes the import `app` replay every topic of a fixture, with more lines for each table.
    pub(crate) fn configure(&self, name: &str, store: &str, import: &str) {
        let replay = fixture(name);
        self.write_config(&format!(
            "[logstores.app]\nurl = 'store'\n{store}\n[imports.app]\nreplay = {replay:?}\ntopic_pattern = '.*'\n{import}\n"
        ));
    }

    pub(crate) fn write_config(&self, text: &str) {
        fs::write(self.path("kimport.toml"), text).unwrap();
    }

    pub(crate) fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_kimport"));
        command.args(shlex::split(args).unwrap()).current_dir(self.0.path());
        command
    }

    #[track_caller]
    pub(crate) fn exits(&self, code: i32, args: &str) -> Done {
        self.fed(code, args, b"")
    }

    /// Runs a command with `input` on its stdin.
    #[track_caller]
    pub(crate) fn fed(&self, code: i32, args: &str, input: &[u8]) -> Done {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, input).unwrap();
        let output = self.command(args).stdin(file.reopen().unwrap()).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        assert_eq!(output.status.code(), Some(code), "kimport {args}: {stderr}");
        Done { stdout, stderr }
    }

    #[track_caller]
    pub(crate) fn ok(&self, args: &str) -> String {
        self.exits(0, args).stdout
    }

    /// Runs the configuration to its end, and returns what it said.
    #[track_caller]
    pub(crate) fn run(&self, code: i32) -> String {
        self.exits(code, "run --config kimport.toml").stderr
    }

    pub(crate) fn start(&self) -> Child {
        self.command("run --config kimport.toml").stderr(Stdio::null()).spawn().unwrap()
    }

    pub(crate) fn status(&self) -> Value {
        serde_json::from_str(&self.ok("status store --json")).unwrap()
    }

    /// How many logs are stored; 0 before there is a store.
    pub(crate) fn count(&self) -> u64 {
        let status = self.command("status store --json").output().unwrap().stdout;
        serde_json::from_slice::<Value>(&status)
            .map_or(0, |status| status["logs"].as_u64().unwrap())
    }

    pub(crate) fn logs(&self, args: &str) -> Vec<Value> {
        json_lines(&self.ok(&format!("read store --output json {args}")))
    }

    /// The store holds what the Java consumer read of a fixture: each record once, in order.
    #[track_caller]
    pub(crate) fn assert_holds(&self, name: &str) {
        let stored = self.logs("").into_iter().map(|log| {
            let headers = log["headers"].as_array().unwrap().iter().map(|it| json!([it["key"], base64(&it["value"])]));
            json!({
                "topic": log["topic"], "partition": log["partition"], "offset": log["offset"],
                "key": base64(&log["key"]), "value": base64(&log["log"]), "headers": headers.collect::<Value>(),
                "timestamp": log["time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond(),
            })
        });
        let expected =
            json_lines(&fs::read_to_string(fixture(name).join("expected.jsonl")).unwrap());
        let (stored, expected) = (by_partition(stored), by_partition(expected));
        assert_eq!(stored.keys().collect::<Vec<_>>(), expected.keys().collect::<Vec<_>>());
        for ((partition, stored), expected) in stored.into_iter().zip(expected.into_values()) {
            assert_eq!(stored.len(), expected.len(), "{partition}");
            for (mut log, record) in stored.into_iter().zip(expected) {
                // Without a timestamp of Kafka's, a log has the time of its import.
                if record["timestamp"].is_null() {
                    assert!(log["timestamp"].take().as_i64().unwrap() > 1_700_000_000_000);
                }
                assert_eq!(log, record);
            }
        }
    }
}

fn base64(bytes: &Value) -> Value {
    match bytes {
        Value::String(text) => BASE64_STANDARD.encode(text).into(),
        other => other["base64"].clone(),
    }
}

fn by_partition(records: impl IntoIterator<Item = Value>) -> BTreeMap<String, Vec<Value>> {
    let mut partitions = BTreeMap::<_, Vec<_>>::new();
    for record in records {
        partitions
            .entry(format!("{}/{}", record["topic"], record["partition"]))
            .or_default()
            .push(record);
    }
    partitions
}
