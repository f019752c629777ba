//! The log of a member that keeps running: a party, the dealer or an owner's agent.

use tracing::Level;

/// Starts writing entries from `level` up to standard error, as lines of JSON.
pub fn start(level: Level) {
    let log = tracing_subscriber::fmt().json().flatten_event(true).with_target(false).log_internal_errors(false);
    log.with_max_level(level).with_writer(std::io::stderr).init();
}
