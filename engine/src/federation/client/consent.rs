//! The requests about policies, proposals and the owners' rulings on those.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::{Error, ErrorKind, Result, excerpt};

use super::base::Client;
use super::call::{Call, reply_of};
use crate::federation::consent::{
    ConsentAction, InstalledPolicy, Proposal, ProposalId, Ruling, SignedStatement, Template, WildcardScope,
    allows_everyone, check_limited_members, parse_new_policy,
};
use crate::federation::wire::{RegistryView, Reply, Request};

impl Client {
    pub(super) fn registry_view(&self) -> Result<RegistryView> {
        let mut call = Call::open(self, Request::Registry)?;
        let views = call.gather_long()?;
        let view: RegistryView = call.unanimous(views, "the policies and proposals")?;
        // Even all parties together cannot put a key of their own in an invited member's place.
        self.home.federation.with_keys(&view.registry.joined)?;
        Ok(view)
    }

    /// Returns each owner's policy.
    pub fn policies(&self) -> Result<BTreeMap<String, InstalledPolicy>> {
        Ok(self.registry_view()?.registry.policies)
    }

    /// Returns the proposals, oldest first, and the parties' time. An owner is shown all, and an analyst those by it or
    /// for it.
    pub fn proposals(&self) -> Result<(Vec<Proposal>, u64)> {
        let RegistryView { registry, time, .. } = self.registry_view()?;
        let mut proposals = Vec::from_iter(registry.proposals.into_values());
        proposals.sort_by_key(|proposal| proposal.time);
        Ok((proposals, time))
    }

    pub fn proposal(&self, id: ProposalId) -> Result<Proposal> {
        self.registry_view()?.registry.proposal(id).cloned()
    }

    /// Signs the policy and installs it at all parties. Returns its serial number.
    pub fn set_policy(&self, text: &str) -> Result<u64> {
        let federation = &self.home.federation;
        let policy = parse_new_policy(text, &federation.schema).map_err(Error::invalid)?;
        check_limited_members(&policy, |name| federation.member(name).is_some(), "federation.toml lists")?;
        for stranger in policy.members().into_iter().filter(|name| federation.member(name).is_none()) {
            let note = format!("federation.toml lists no member {}", excerpt(stranger));
            self.note(note);
        }
        let view = self.registry_view()?;
        let unknown = Vec::from_iter(view.members.difference(&federation.member_names()).cloned());
        if !unknown.is_empty() && allows_everyone(&policy) {
            let names = excerpt(&unknown.join(", "));
            self.note(format!("\"*\" also covers {names}, whom only the parties' federation.toml lists"));
        }
        let serial = self.sign_and_submit(&ConsentAction::Policy { text: text.into() }, view)?;
        for note in
            policy.budget_in_words().into_iter().chain(policy.budget_warning().map(|why| format!("warning: {why}")))
        {
            self.note(note);
        }
        Ok(serial)
    }

    /// Signs this owner's ruling on a proposal, which takes the place of its earlier one. Returns the disclosures that
    /// an approval binds: those that this member's last [`review`](Client::review) showed, and that are still allowed.
    pub fn rule(&self, id: ProposalId, ruling: Ruling) -> Result<BTreeSet<String>> {
        let view = self.registry_view()?;
        let proposal = view.registry.proposal(id)?;
        let mut leaks = BTreeSet::new();
        if let Ruling::Approved(_) = ruling {
            let allowed = self.review_in(&view, id)?.leaks;
            leaks = &allowed & &self.shown_leaks()?.remove(&id).unwrap_or_default();
            if leaks != allowed {
                let note = "the owners' rules allow leaks that `orq-sql proposal show` has not shown here, and this \
                            approval leaves them out";
                self.note(note);
            }
        }
        let analyst = proposal.analyst.clone();
        let action =
            ConsentAction::Ruling { proposal: id, digest: proposal.digest(), analyst, ruling, leaks: leaks.clone() };
        self.sign_and_submit(&action, view)?;
        Ok(leaks)
    }

    /// Signs and submits the action, and returns its statement's serial number. If another statement of this owner
    /// takes that number first, the action is signed again with the next.
    fn sign_and_submit(&self, action: &ConsentAction, mut view: RegistryView) -> Result<u64> {
        loop {
            let signed = self.sign_after(action.clone(), &view)?;
            let statement = signed.unchecked()?;
            let refusal = match self.submit(&signed) {
                Ok(()) => return Ok(statement.serial),
                Err(error) if error.kind == ErrorKind::Refused => error,
                Err(error) => return Err(error),
            };
            view.registry = self.registry_view()?.registry;
            if view.registry.holds(&statement) {
                return Ok(statement.serial);
            }
            if view.registry.next_serial(&statement.owner) <= statement.serial {
                return Err(refusal);
            }
        }
    }

    /// Signs the action as this owner's next statement. Nothing changes until that is submitted.
    pub fn sign(&self, action: ConsentAction) -> Result<SignedStatement> {
        self.sign_after(action, &self.registry_view()?)
    }

    fn sign_after(&self, action: ConsentAction, view: &RegistryView) -> Result<SignedStatement> {
        let scope = match &action {
            ConsentAction::Policy { text } => {
                Some(WildcardScope::of(text, &self.home.federation.schema, view.members.clone()))
            }
            ConsentAction::Ruling { .. } => None,
        };
        SignedStatement::by(&self.home, view.registry.next_serial(self.home.name()), action, scope)
    }

    pub fn submit(&self, signed: &SignedStatement) -> Result {
        self.amend(Request::Submit(signed.clone()))?;
        Ok(())
    }

    /// Proposes a script. `parameters` has the type of each `$name` in the SQL. It is for this member alone, unless
    /// `analysts` names those who may run it.
    pub fn propose(
        &self,
        sql: &str,
        parameters: BTreeMap<String, String>,
        analysts: BTreeSet<String>,
    ) -> Result<ProposalId> {
        let template = Template { sql: sql.into(), parameters };
        template.tables(&self.home.federation.schema, &self.budget())?;
        self.amend(Request::Propose(template, analysts))
    }

    /// Deletes a proposal with its approvals.
    pub fn delete_proposal(&self, id: ProposalId) -> Result {
        self.amend(Request::DeleteProposal(id))?;
        Ok(())
    }

    fn amend(&self, request: Request) -> Result<ProposalId> {
        let mut call = Call::open(self, request)?;
        match call.gather(reply_of!(Reply::Amended(id) => id)) {
            Ok(all) => call.unanimous(all, "the change"),
            Err(error) if error.kind != ErrorKind::Failed => Err(error),
            Err(error) => Err(Error::failed(format!(
                "{error}\n  the change takes place at all parties or none: `orq-sql policy show` and `orq-sql proposal \
                 list` tell which, once all are up"
            ))),
        }
    }
}
