//! Makes Ctrl-C stop the running statement, and not the shell.

use std::time::Duration;

use orq_engine::Canceller;
use tokio::signal::ctrl_c;

use crate::failure::{Failure, Result};

pub fn cancel_on_ctrl_c(canceller: Canceller) -> Result {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(Failure::failed)?;
    // The first poll installs the handler. It must be in place before the line editor saves and restores it.
    _ = runtime.block_on(async { tokio::time::timeout(Duration::ZERO, ctrl_c()).await });
    let watch = move || {
        while runtime.block_on(ctrl_c()).is_ok() {
            canceller.cancel();
        }
    };
    std::thread::Builder::new().spawn(watch).map_err(Failure::failed)?;
    Ok(())
}
