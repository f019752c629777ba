//! `party` and `dealer`: runs a member that serves until it is stopped. `reload` has it take a changed file.

use orq_engine::federation::{Home, Role};
use orq_server::{PartyArgs, Server, ServerArgs, Settings, log, request_reload};

use super::home::HomeArgs;
use crate::failure::{Failure, Result};
use crate::output::print;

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

pub fn reload(args: HomeArgs) -> Result {
    print(&format!("fingerprint {}\n", request_reload(&args.home)?))
}

fn serve(args: &ServerArgs, home: Home, settings: &Settings) -> Result {
    log::start(args.log);
    Ok(Server::start(home, settings)?.serve()?)
}
