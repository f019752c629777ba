//! Policies, proposals and the rulings on them.

use std::collections::{BTreeMap, BTreeSet};

use orq_error::{Error, ErrorKind, Result};
use orq_policy::Policy;

use super::call::Call;
use super::{Client, Event};
use crate::exec::Answer;
use crate::federation::consent::{
    ConsentAction, InstalledPolicy, Proposal, ProposalId, Ruling, Scope, SignedStatement, Template, View,
    allows_everyone, check_limited_members,
};
use crate::federation::facts::QueryRequest;
use crate::federation::id::JobId;
use crate::federation::wire::{Reply, Request};

impl Client {
    pub(super) fn view(&self) -> Result<View> {
        let mut call = Call::open(self, Request::Registry)?;
        let views = call.gather_long()?;
        call.unanimous(views, "the policies and proposals")
    }

    /// By owner.
    pub fn policies(&self) -> Result<BTreeMap<String, InstalledPolicy>> {
        Ok(self.view()?.registry.policies)
    }

    /// Oldest first, with the parties' time. An analyst is shown its own, and an owner all.
    pub fn proposals(&self) -> Result<(Vec<Proposal>, u64)> {
        let View { registry, time, .. } = self.view()?;
        let mut proposals = Vec::from_iter(registry.proposals.into_values());
        proposals.sort_by_key(|proposal| proposal.time);
        Ok((proposals, time))
    }

    pub fn proposal(&self, id: ProposalId) -> Result<Proposal> {
        self.view()?.registry.proposal(id).cloned()
    }

    /// Signs the policy and installs it at all parties. Gives its number.
    pub fn set_policy(&self, text: &str) -> Result<u64> {
        let federation = &self.home.federation;
        let policy = Policy::parse(text, &federation.schema).map_err(Error::invalid)?;
        check_limited_members(&policy, |name| federation.member(name).is_some(), "federation.toml lists")?;
        for stranger in policy.members().into_iter().filter(|name| federation.member(name).is_none()) {
            let note = format!("federation.toml lists no member {}", orq_error::excerpt(stranger));
            (self.listener)(Event::Note(note));
        }
        let view = self.view()?;
        let unknown = Vec::from_iter(view.members.difference(&federation.member_names()).cloned());
        if !unknown.is_empty() && allows_everyone(&policy) {
            let names = orq_error::excerpt(&unknown.join(", "));
            (self.listener)(Event::Note(format!(
                "\"*\" also covers {names}, whom only the parties' federation.toml lists"
            )));
        }
        self.enact(&ConsentAction::Policy { text: text.into() }, view)
    }

    /// Signs this owner's ruling on a proposal, which takes the place of its earlier one. Gives the disclosures that an
    /// approval binds: those that this member's last [`review`](Client::review) showed, and that are still allowed.
    pub fn rule(&self, id: ProposalId, ruling: Ruling) -> Result<BTreeSet<String>> {
        let view = self.view()?;
        let proposal = view.registry.proposal(id)?;
        let mut leaks = BTreeSet::new();
        if let Ruling::Approved(_) = ruling {
            let allowed = self.review_in(&view, id)?.leaks;
            leaks = &allowed & &self.shown_leaks()?.remove(&id).unwrap_or_default();
            if leaks != allowed {
                let note = "the owners' rules allow leaks that `orq-sql proposal show` has not shown here, and this \
                            approval leaves them out";
                (self.listener)(Event::Note(note.into()));
            }
        }
        let analyst = proposal.analyst.clone();
        let action =
            ConsentAction::Ruling { proposal: id, digest: proposal.digest(), analyst, ruling, leaks: leaks.clone() };
        self.enact(&action, view)?;
        Ok(leaks)
    }

    /// Signs and submits the deed, and gives its paper's number. If another paper of this owner takes that number
    /// first, the deed is signed again with the next.
    fn enact(&self, action: &ConsentAction, mut view: View) -> Result<u64> {
        loop {
            let signed = self.sign_after(action.clone(), &view)?;
            let statement = signed.unchecked()?;
            let refusal = match self.submit(&signed) {
                Ok(()) => return Ok(statement.serial),
                Err(error) if error.kind == ErrorKind::Refused => error,
                Err(error) => return Err(error),
            };
            view.registry = self.view()?.registry;
            if view.registry.holds(&statement) {
                return Ok(statement.serial);
            } else if view.registry.next_serial(&statement.owner) <= statement.serial {
                return Err(refusal);
            }
        }
    }

    /// Makes the deed this owner's next paper. Nothing changes until that is submitted.
    pub fn sign(&self, action: ConsentAction) -> Result<SignedStatement> {
        self.sign_after(action, &self.view()?)
    }

    fn sign_after(&self, action: ConsentAction, view: &View) -> Result<SignedStatement> {
        let scope = match &action {
            ConsentAction::Policy { text } => Some(Scope::of(text, &self.home.federation.schema, view.members.clone())),
            ConsentAction::Ruling { .. } => None,
        };
        SignedStatement::by(&self.home, view.registry.next_serial(self.home.name()), action, scope)
    }

    pub fn submit(&self, signed: &SignedStatement) -> Result {
        self.amend(Request::Submit(signed.clone())).map(drop)
    }

    /// `parameters` has the type of each `$name` in the SQL.
    pub fn propose(&self, sql: &str, parameters: BTreeMap<String, String>) -> Result<ProposalId> {
        let template = Template { sql: sql.into(), parameters };
        template.tables(&self.home.federation.schema, &self.budget())?;
        self.amend(Request::Propose(template))
    }

    /// Its approvals go with it.
    pub fn delete_proposal(&self, id: ProposalId) -> Result {
        self.amend(Request::DeleteProposal(id)).map(drop)
    }

    fn amend(&self, request: Request) -> Result<ProposalId> {
        let mut call = Call::open(self, request)?;
        match call.gather(|reply| if let Reply::Amended(id) = reply { Some(id) } else { None }) {
            Ok(all) => call.unanimous(all, "the change"),
            Err(error) if error.kind != ErrorKind::Failed => Err(error),
            Err(error) => Err(Error::failed(format!(
                "{error}\n  the change takes place at all parties or none: `orq-sql policy show` and `orq-sql proposal \
                 list` tell which, once all are up"
            ))),
        }
    }

    /// Uses up one of its approved runs. With `explains`, nothing runs, and the answer is the plan or the refusal.
    pub fn run_proposal(
        &self,
        proposal: &Proposal,
        values: BTreeMap<String, String>,
        explains: bool,
    ) -> Result<Answer> {
        let query_request = QueryRequest::of_proposal(proposal, values, &self.options)?;
        self.answer(&self.task_of(&query_request, !explains)?, &query_request)?.read()
    }

    /// Like [`detach`](Client::detach).
    pub fn detach_proposal(&self, proposal: &Proposal, values: BTreeMap<String, String>) -> Result<JobId> {
        let query_request = QueryRequest::of_proposal(proposal, values, &self.options)?;
        self.task_of(&query_request, true)?;
        self.start(&query_request)
    }

    pub(super) fn task_of(&self, query_request: &QueryRequest, runs: bool) -> Result<crate::query::Task> {
        let federation = &self.home.federation;
        query_request.task(federation.scheme, &federation.schema, &self.budget(), runs)
    }
}
