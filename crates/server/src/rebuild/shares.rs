//! Restores the files of one upload, component by component, and compares all copies that there are.
//!
//! Each component has one other holder under `rep3`, and two under `rep4`. There both must vouch for it, so one
//! malicious party cannot alter it. A file that this party still has is one more copy.

use std::collections::BTreeSet;

use orq_engine::exec::check_disk;
use orq_engine::federation::home::Home;
use orq_engine::federation::id::Id;
use orq_engine::federation::link::Lane;
use orq_engine::federation::wire::CHUNK;
use orq_error::{Error, Result};
use orq_mpc::StoredForm;

use super::helpers::Helper;
use super::messages::{Listing, Step};
use crate::store::{
    BlockReader, BlockWriter, CommonComponents, ComponentSummary, FileName, FileSummary, Folder, Restoration,
};

/// What the helpers say of one of this party's folders.
struct Offers<'a> {
    home: &'a Home,
    id: Id,
    folder: Folder,
    listings: Vec<(&'a Helper, Listing)>,
}

enum Remedy<'a> {
    Keep,
    Fetch(Fetch<'a>),
    /// There are too few whole copies.
    None,
}

struct Fetch<'a> {
    name: FileName,
    form: StoredForm,
    /// The components come in the order in which this party stores them.
    sources: Vec<Source<'a>>,
}

/// One helper's copy of a component.
#[derive(Clone, Copy)]
struct Source<'a> {
    helper: &'a Helper,
    component: usize,
    summary: ComponentSummary,
}

/// Returns whether the folder is whole now.
pub(super) fn restore_folder(home: &Home, store: &mut Restoration, helpers: &[Helper], id: Id) -> Result<bool> {
    for helper in helpers {
        helper.channel.send(Lane::Requests, &Step::List(id))?;
    }
    let mut offers = Offers { home, id, folder: store.folder(id)?, listings: Vec::new() };
    for helper in helpers {
        offers.listings.push((helper, helper.channel.receive(Lane::ResultShare)?));
    }
    let names = BTreeSet::from_iter(offers.listings.iter().flat_map(|(_, listing)| listing.keys().copied()));
    let mut is_whole = !names.is_empty();
    let mut fetches = Vec::new();
    for name in names {
        match offers.remedy(name)? {
            Remedy::Keep => {}
            Remedy::Fetch(fetch) => fetches.push(fetch),
            Remedy::None => is_whole = false,
        }
    }
    if !fetches.is_empty() {
        let lengths = fetches.iter().flat_map(|fetch| &fetch.sources).map(|source| source.summary.bytes);
        check_disk(store.root(), lengths.fold(0, u64::saturating_add), "rebuilding an upload")?;
        offers.fetch(&fetches)?;
    }
    offers.folder.sync()?;
    Ok(is_whole)
}

impl<'a> Offers<'a> {
    fn remedy(&self, name: FileName) -> Result<Remedy<'a>> {
        let scheme = self.home.federation.scheme;
        let me = self.home.me;
        if !scheme.is_replicated() {
            let is_whole = BlockReader::open(&self.folder.upload_file(name)).and_then(|file| file.verify()).is_ok();
            return Ok(if is_whole { Remedy::Keep } else { Remedy::None });
        }
        let mut copies: Vec<(&'a Helper, &FileSummary)> = Vec::new();
        for (helper, listing) in &self.listings {
            let Some(Some(copy)) = listing.get(&name) else { continue };
            if let Some((other, _)) = copies.iter().find(|(_, other)| contradicts(other, copy)) {
                return Err(self.copies_differ(name, &other.name, &helper.name));
            }
            copies.push((helper, copy));
        }
        let fetch = self.plan_fetch(name, &copies);
        let own = CommonComponents::open(&self.folder, name, scheme, me, me).and_then(|own| own.summary());
        let Ok(own) = own else { return Ok(fetch.map_or(Remedy::None, Remedy::Fetch)) };
        let Some((dissenter, _)) = copies.iter().find(|(_, copy)| contradicts(&own, copy)) else {
            return Ok(Remedy::Keep);
        };
        // Two helpers outvote this party's own copy, and one does not.
        match fetch {
            Some(fetch) if scheme.is_maliciously_secure() => Ok(Remedy::Fetch(fetch)),
            _ => Err(self.copies_differ(name, self.home.name(), &dissenter.name)),
        }
    }

    /// Returns `None` unless enough helpers have each component. Their `copies` agree.
    fn plan_fetch(&self, name: FileName, copies: &[(&'a Helper, &FileSummary)]) -> Option<Fetch<'a>> {
        let scheme = self.home.federation.scheme;
        let required = if scheme.is_maliciously_secure() { 2 } else { 1 };
        let form = copies.first()?.1.form;
        let mut sources = Vec::new();
        for component in form.components(scheme, self.home.me) {
            let mut holders = Vec::new();
            for &(helper, copy) in copies {
                if let Some(&summary) = copy.components.get(&component)
                    && form.components(scheme, helper.party).contains(&component)
                {
                    holders.push(Source { helper, component, summary });
                }
            }
            if holders.len() < required {
                return None;
            }
            sources.push(holders[0]);
        }
        Some(Fetch { name, form, sources })
    }

    fn fetch(&self, fetches: &[Fetch<'_>]) -> Result {
        for (helper, _) in &self.listings {
            let mut components = Vec::new();
            for fetch in fetches {
                let sources = fetch.sources.iter().filter(|source| source.helper.party == helper.party);
                components.extend(sources.map(|source| (fetch.name, source.component)));
            }
            helper.channel.send(Lane::Requests, &Step::Send { folder: self.id, components })?;
        }
        for Fetch { name, form, sources } in fetches {
            self.folder.replace_file(*name, |file| {
                file.write(&form.header(self.home.federation.scheme, self.home.me))?;
                for source in sources {
                    self.receive(*name, source, file)?;
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    fn receive(&self, name: FileName, source: &Source<'_>, file: &mut BlockWriter) -> Result {
        let Source { helper, summary, .. } = source;
        let mut hasher = blake3::Hasher::new();
        for start in (0..summary.bytes).step_by(CHUNK) {
            let length = (summary.bytes - start).min(CHUNK as u64) as usize;
            let bytes = helper.channel.receive_exactly(Lane::ResultShare, length)?;
            hasher.update(&bytes);
            file.write(&bytes)?;
        }
        if hasher.finalize() != summary.digest.0 {
            return Err(self.caught(format!("{} sent other bytes than it listed", helper.name), name));
        }
        Ok(())
    }

    fn copies_differ(&self, name: FileName, one: &str, other: &str) -> Error {
        self.caught(format!("{one} and {other} hold different copies"), name)
    }

    fn caught(&self, evidence: String, name: FileName) -> Error {
        Error::cheating(format!("{evidence} of store/uploads/{}/{}", self.id, name.text()))
    }
}

fn contradicts(one: &FileSummary, other: &FileSummary) -> bool {
    let differs = |(component, summary)| other.components.get(component).is_some_and(|theirs| theirs != summary);
    one.form != other.form || one.components.iter().any(differs)
}
