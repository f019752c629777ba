//! Brings a member's `federation.toml` up to date with the parties'.

use std::path::{Path, PathBuf};

use orq_error::{Error, Result};

use super::base::Client;
use super::copies::CommonCopy;
use crate::federation::config::Federation;
use crate::federation::home::Home;

/// The parties' copy of `federation.toml`, which a member may now take.
pub struct Update {
    home: PathBuf,
    own: Federation,
    theirs: Federation,
    /// It changes whom the member trusts, and no fingerprint has vouched for it.
    needs_fingerprint: bool,
}

impl Update {
    /// Fetches the copy that all parties have. If a `fingerprint` is given, it must be that copy's.
    pub fn fetch(home: &Path, fingerprint: Option<&str>) -> Result<Update> {
        let ask = |opened: Result<Home>| {
            let client = Client::new(opened?)?;
            let copy = client.common_copy()?;
            Ok::<_, Error>((client, copy))
        };
        // After a renewal the parties may know only the new key, which this member's copy does not list yet.
        let (client, copy) = ask(Home::open(home)).or_else(|error| match Home::with_renewed_key(home) {
            Some(renewed) => ask(Ok(renewed)).map_err(|_| error),
            None => Err(error),
        })?;
        let CommonCopy { federation: theirs, failure } = copy;
        let own = client.home.federation.clone();
        if fingerprint.is_some_and(|given| digits(given) != digits(&theirs.fingerprint())) {
            return Err(Error::refused("the parties' federation.toml has another fingerprint than the one given"));
        }
        let needs_fingerprint = fingerprint.is_none() && own.trust_digest() != theirs.trust_digest();
        if failure.is_some() && !needs_fingerprint {
            confirm(&client.home, &theirs)?;
        }
        Ok(Update { home: home.into(), own, theirs, needs_fingerprint })
    }

    pub fn fingerprint(&self) -> String {
        self.theirs.fingerprint()
    }

    /// Whether the member's copy means the same already.
    pub fn is_empty(&self) -> bool {
        self.own.fingerprint() == self.theirs.fingerprint()
    }

    /// Returns a line for each difference. The lines quote the parties' file, and are not escaped.
    pub fn changes(&self) -> Vec<String> {
        self.own.changes_in(&self.theirs)
    }

    /// Refuses a copy that the parties cannot vouch for themselves.
    pub fn check(&self) -> Result {
        if !self.needs_fingerprint {
            return Ok(());
        }
        let message = "this changes the parties' keys, the dealer, the protocol or `trial`, so it needs --fingerprint";
        Err(Error::refused(message)
            .with_help("get the new fingerprint from the other members, by a channel that you trust"))
    }

    pub fn take(&self) -> Result {
        self.check()?;
        Home::write_federation(&self.home, &self.theirs)
    }
}

/// Asks all parties again as `copy` lists them, since one that could not be reached may have moved or been renewed.
fn confirm(home: &Home, copy: &Federation) -> Result {
    let name = home.name();
    let unlisted = || Error::failed(format!("a party's federation.toml does not list {name}"));
    let place = copy.member(name).ok_or_else(unlisted)?;
    let mut listed = copy.clone();
    listed.members[place].certificate = home.identity.certificate().clone();
    let confirmed = Client::new(Home::without_folder(listed, place, home.identity.clone()))?.unanimous_copy()?;
    if confirmed.fingerprint() != copy.fingerprint() {
        return Err(Error::failed("the parties' federation.toml has changed meanwhile: sync again"));
    }
    Ok(())
}

fn digits(fingerprint: &str) -> String {
    fingerprint.replace(['-', ' '], "").to_ascii_lowercase()
}
