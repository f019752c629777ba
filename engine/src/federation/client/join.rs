//! Makes an invited member's home, and has the parties bind its key in the place of the token's.
//!
//! The home is complete before the parties are asked. So a join that is cut off at any point can be run again, and
//! then offers the same key.

use std::path::Path;

use orq_error::{Error, ErrorKind, Result};

use super::base::Client;
use super::call::{Call, reply_of};
use super::copies::read_copy;
use crate::federation::config::{FILE_NAME, Federation, KeyBinding, Member};
use crate::federation::home::Home;
use crate::federation::link::{self, fetch_first_file};
use crate::federation::token::Token;
use crate::federation::units;
use crate::federation::wire::{Reply, Request};

impl Client {
    /// Joins with the token, and returns the new member's client. Its certificate lasts so many `days`.
    pub fn join(path: &Path, token: &Token, days: u32) -> Result<Client> {
        let begun = Home::binding(path).filter(|binding| binding.verify(token.certificate()).is_ok());
        if begun.is_some()
            && let Ok(client) = Home::open(path).and_then(Client::new)
            && client.registry_view().is_ok()
        {
            return Ok(client);
        }
        if token.certificate().has_expired() {
            let expired =
                Error::refused(format!("the token expired on {}", units::date(token.certificate().expires())));
            return Err(expired.with_help("ask for a new invitation"));
        }
        let federation = match copy_for(token) {
            // Some party has committed an earlier attempt, and no longer shows the token its file.
            Err(error) if error.kind == ErrorKind::Refused && begun.is_some() => {
                Federation::read(&path.join(FILE_NAME))?
            }
            fetched => fetched?,
        };
        let binding = match begun {
            Some(binding) => {
                Home::write_federation(path, &federation)?;
                binding
            }
            None => Home::create_invited(path, &token.identity, &federation, days)?,
        };
        Client::of_token(token, federation)?.bind(binding)?;
        Client::new(Home::open(path)?)
    }

    /// Returns the members of this copy of `federation.toml`, with the keys that invited ones have bound since. Their
    /// signatures can be [checked](crate::federation::SignedStatement::check) against these.
    pub fn members(&self) -> Result<Vec<Member>> {
        Ok(self.home.federation.with_keys(&self.registry_view()?.registry.joined)?.members)
    }

    fn of_token(token: &Token, federation: Federation) -> Result<Client> {
        let place = token.place_in(&federation)?;
        Client::new(Home::without_folder(federation, place, token.identity.clone()))
    }

    fn bind(&self, binding: KeyBinding) -> Result {
        let replies =
            Call::open(self, Request::Join(binding)).and_then(|mut call| call.gather(reply_of!(Reply::Joined => ())));
        match replies {
            Ok(_) => Ok(()),
            Err(error) if error.kind != ErrorKind::Failed => Err(error),
            Err(error) => Err(error.with_help("run the same command again, once all parties are up")),
        }
    }
}

/// Gets a copy from the party that the token names, checks it against the token, and then asks all parties.
fn copy_for(token: &Token) -> Result<Federation> {
    let contact = &token.contact_certificate;
    let runtime = link::runtime()?;
    let text = link::wait_for(&runtime, fetch_first_file(&token.identity, token.contact_address(), contact));
    runtime.shutdown_background();
    let federation = Client::of_token(token, read_copy(&text?, contact.name())?)?.unanimous_copy()?;
    token.place_in(&federation)?;
    Ok(federation)
}
