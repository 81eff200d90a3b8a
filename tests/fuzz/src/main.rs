//! Runs the target that `KIMPORT_FUZZ` names, after writing its seeds into the working folder.

#![no_main]

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, panic};

use kafka_import_core::fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    let name = env::var("KIMPORT_FUZZ").expect("start this with tests/fuzz/run");
    TARGETS.into_iter().find(|target| target.name == name).expect("there is no such target")
});

fn prepare() {
    // libFuzzer's hook aborts at any panic, even one that the library catches by design.
    drop(panic::take_hook());
    let fixtures = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fixtures");
    for (number, seed) in (TARGET.seeds)(&fixtures).into_iter().enumerate() {
        fs::write(format!("corpus/seed-{number}"), seed).expect("the corpus folder is writable");
    }
}

libfuzzer_sys::fuzz_target!(init: prepare(), |input: &[u8]| {
    (TARGET.run)(input);
});
