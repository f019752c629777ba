//! `party` and `dealer`: runs a member that serves until it is stopped.

use orq_engine::federation::{Home, Role};
use orq_server::{PartyArgs, Server, ServerArgs, Settings, log};

use crate::failure::{Failure, Result};

pub fn party(args: PartyArgs) -> Result {
    let settings = args.settings()?;
    serve(&args.server, Home::open(&args.server.home)?, &settings)
}

pub fn dealer(args: ServerArgs) -> Result {
    let home = Home::open(&args.home)?;
    if !home.member().has(Role::Dealer) {
        return Err(Failure::invalid(format!("{} is not the dealer of its federation", home.member().name)));
    }
    serve(&args, home, &args.settings())
}

fn serve(args: &ServerArgs, home: Home, settings: &Settings) -> Result {
    log::start(args.log);
    Ok(Server::start(home, settings)?.serve()?)
}
