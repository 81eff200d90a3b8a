use std::fs;
use std::process::Stdio;

use base64::prelude::*;
use serde_json::Value;

use crate::support::{Folder, fixture, json_lines};

const RETRY: &str = "rejects retry --config kimport.toml";

fn verified(folder: &Folder, code: i32, args: &str) -> Value {
    serde_json::from_str(&folder.exits(code, &format!("verify {args} --json")).stdout).unwrap()
}

#[test]
fn rejects_are_listed_and_printed_exactly() {
    let folder = Folder::replaying("web", "", "max_log_size = 1");
    folder.run(0);
    assert_eq!(folder.ok("rejects store").matches("too_large").count(), 2000);
    let record = json_lines(&fs::read_to_string(fixture("web/expected.jsonl")).unwrap()).remove(7);
    let value =
        String::from_utf8(BASE64_STANDARD.decode(record["value"].as_str().unwrap()).unwrap())
            .unwrap();
    let one = "rejects store --partition 0 --offset 7";
    assert_eq!(folder.ok(&format!("{one} --bytes")), value);
    assert_eq!(json_lines(&folder.ok(&format!("{one} --json")))[0]["bytes"], value);
    assert!(folder.exits(2, "rejects store --offset 7 --bytes").stderr.contains("several"));
    assert!(folder.exits(1, "rejects store --reason other --bytes").stderr.contains("no reject"));
}

#[test]
fn racing_and_killed_retries_import_each_reject_once() {
    let folder = Folder::replaying(
        "web",
        "shard_rate = '100KiB'\nflush_interval = '50ms'",
        "max_log_size = 1",
    );
    folder.run(0);
    folder.configure("web", "", "");
    let start = || folder.command(RETRY).stdout(Stdio::null()).spawn().unwrap();
    let mut killed = start();
    crate::support::wait_until(|| folder.count() > 0);
    killed.kill().unwrap();
    killed.wait().unwrap();
    for mut racer in [start(), start()] {
        assert!(racer.wait().unwrap().success());
    }
    folder.assert_holds("web");
    assert_eq!(folder.status()["rejected"], 0);
    assert!(folder.ok(RETRY).contains("0 rejects gave 0 logs"));
    assert_eq!(verified(&folder, 0, "-c kimport.toml")["stores"][0]["kafka"]["records"], 2000);
}

#[test]
fn every_fixture_is_accounted_for() {
    let json = "format = 'json'\ntime.field = 'time'\ncolumns.duration_ms = 'float64'";
    for (name, settings) in [
        ("java", ""),
        ("java", json),
        ("legacy", ""),
        ("events", json),
        ("web", "format = 'combined'"),
    ] {
        let folder = Folder::replaying(name, "", settings);
        folder.run(0);
        let records =
            fs::read_to_string(fixture(name).join("expected.jsonl")).unwrap().lines().count();
        let kafka =
            verified(&folder, 0, "store --config kimport.toml")["stores"][0]["kafka"].take();
        assert_eq!((&kafka["records"], &kafka["gone"]), (&records.into(), &0.into()), "{name}");
    }
}

#[test]
fn verify_names_a_damaged_file_with_or_without_a_configuration() {
    let folder = Folder::replaying("web", "", "");
    folder.run(0);
    assert_eq!(verified(&folder, 0, "store")["problems"], serde_json::json!([]));
    let first = |folder| fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    let segment = first(first(folder.path("store/data")));
    fs::remove_file(&segment).unwrap();
    for args in ["store", "--config kimport.toml"] {
        assert!(
            segment.ends_with(verified(&folder, 1, args)["problems"][0]["path"].as_str().unwrap())
        );
    }
}
