//! The two ways to have a process read `federation.toml` again: SIGHUP, and a file in its home.
//!
//! The file serves on every system, needs no port, and tells the asker the outcome.

use std::fs;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use orq_engine::federation::files;
use orq_engine::federation::home::Home;
use orq_engine::federation::link::POLL;
use orq_error::{Error, Result};
use tokio::task::spawn_blocking;

use crate::reload::reload;
use crate::state::process::Process;

/// The asker makes this empty file, and the process deletes it.
const REQUEST: &str = "reload";
/// The process writes the outcome here, and the asker deletes it.
const OUTCOME: &str = "reloaded.json";
const LOOK_INTERVAL: Duration = Duration::from_millis(250);

/// Asks the party or dealer that serves from this home to reload, and returns the fingerprint that it then has.
pub fn request_reload(home: &Path) -> Result<String> {
    let home = Home::open(home)?;
    let name = home.name();
    if home.me >= home.federation.scheme.members() {
        return Err(Error::invalid(format!("{name} is no party and no dealer, so it has nothing to reload")));
    }
    let request = home.path.join(REQUEST);
    let outcome = home.path.join(OUTCOME);
    _ = fs::remove_file(&outcome);
    fs::write(&request, "").map_err(Error::of_file("write", &request))?;
    // A reload may wait for a commit, and that for a silent party.
    let deadline = Instant::now() + 2 * home.federation.timeout;
    while Instant::now() < deadline {
        if let Ok(json) = fs::read(&outcome) {
            _ = fs::remove_file(&outcome);
            return serde_json::from_slice::<Result<String>>(&json).map_err(Error::failed)?;
        }
        thread::sleep(POLL);
    }
    _ = fs::remove_file(&request);
    Err(Error::failed(format!("{name} has not answered from {}: is it running?", home.path.display())))
}

/// Reloads whenever that is asked for, one time after another.
pub(crate) async fn serve_reloads(process: Process, mut hangups: Hangups) {
    loop {
        let is_signalled = tokio::time::timeout(LOOK_INTERVAL, hangups.next()).await.is_ok();
        let is_requested = fs::remove_file(process.home.path.join(REQUEST)).is_ok();
        if !is_signalled && !is_requested {
            continue;
        }
        let process = process.clone();
        let work = move || {
            let outcome = reload(&process);
            if is_requested && let Ok(json) = serde_json::to_vec(&outcome) {
                _ = files::replace(&process.home.path.join(OUTCOME), &json);
            }
        };
        _ = spawn_blocking(work).await;
    }
}

/// The SIGHUPs that have come since this was made. Windows has none.
pub(crate) struct Hangups(#[cfg(unix)] tokio::signal::unix::Signal);

impl Hangups {
    pub(crate) async fn watch() -> std::io::Result<Hangups> {
        Ok(Hangups(
            #[cfg(unix)]
            tokio::signal::unix::signal(tokio::signal::unix::SignalKind::hangup())?,
        ))
    }

    async fn next(&mut self) {
        #[cfg(unix)]
        if self.0.recv().await.is_some() {
            return;
        }
        std::future::pending().await
    }
}
