//! The option `--home`, by which a command knows which member it acts for.

use std::path::PathBuf;

use clap::Args;
use orq_engine::federation::{Client, Home};

use crate::failure::Result;

#[derive(Args)]
pub struct HomeArgs {
    /// The member's folder, with its key and federation.toml
    #[arg(long, value_name = "DIR")]
    pub home: PathBuf,
}

impl HomeArgs {
    pub fn open(&self) -> Result<Home> {
        Ok(Home::open(&self.home)?)
    }

    pub fn client(&self) -> Result<Client> {
        Ok(Client::new(self.open()?)?)
    }
}
