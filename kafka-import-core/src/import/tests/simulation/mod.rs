//! The real importer under a seeded schedule of faults, with the promises checked throughout.
//!
//! A seed fixes the settings and the schedule. How tasks interleave at one instant is up to tokio.

mod audit;
mod kafka;
mod process;
mod world;

use std::ops::Range;
use std::panic::catch_unwind;

use self::world::World;
use super::rig::leave_real_time;

const SEEDS: &str = "KIMPORT_SEEDS";
const QUICK: Range<u64> = 0..12;
/// Failures after which a long run gives up.
const ENOUGH: usize = 10;

fn seeds() -> Range<u64> {
    let Ok(text) = std::env::var(SEEDS) else { return QUICK };
    let number = |text: &str| text.parse().expect("a seed, or a range such as 0..10000");
    match text.split_once("..") {
        Some((from, to)) => number(from)..number(to),
        None => number(&text)..number(&text) + 1,
    }
}

fn run(seed: u64) {
    fastrand::seed(seed);
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        leave_real_time().await;
        World::new(seed).await.run().await;
    });
}

#[test]
fn promises_hold_under_any_schedule_of_faults() {
    let fails = |seed: &u64| {
        let failed = catch_unwind(|| run(*seed)).is_err();
        if failed {
            eprintln!("seed {seed} failed; to run it alone, set {SEEDS}={seed}");
        }
        failed
    };
    let failed: Vec<_> = seeds().filter(fails).take(ENOUGH).collect();
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
