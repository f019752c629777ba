//! End-to-end tests: the engine with real parties, and the binary as a user runs it.

mod api;
mod banks;
mod command;
mod differential;
mod docs;
#[cfg(unix)]
mod federation;
mod imports;
mod limits;
mod logic;
mod orders;
mod owners;
mod plans;
mod policy;
mod reading;
mod robustness;
mod support;
mod transcript;
