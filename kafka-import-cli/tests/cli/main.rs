//! The `kimport` binary as people use it, on the bundled fixtures.

mod admin;
mod run;
mod support;
