//! Collects what a query does, and holds it against every owner's policy.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Schema, SqlError};
use orq_policy::{ColumnRef, Consent, Counted, Governance, Operation, Owner, Requirement, Step, Strictness, Use};

use super::refusal::{RefusalReason, notice, refusal};
use super::verdict::Verdict;
use crate::logical::Plan;

type Uses = BTreeMap<ColumnRef, BTreeSet<Use>>;

/// Says what an owner lacks for a table if its grants on views count, or nothing if it has none that do.
pub(super) type ThroughViews<'a> = dyn Fn(&Owner, usize) -> Option<Vec<String>> + 'a;

/// How far a value has come through one rule of required steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PendingRule {
    /// The rule's position in the checker's `requirements`.
    rule: usize,
    /// How many of its steps the value has passed.
    passed: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum AnswerKind {
    Exact,
    Noisy,
}

/// The ways in which an owner releases an answer over one of its tables, in the order that they are tried.
enum ReleaseBasis {
    /// The owner has approved this very query.
    Approval,
    /// The analyst could as well select the columns and compute the answer itself.
    SelectableColumns,
    /// Every use has a grant with `exact = true`, or any grant where the owner's noise protects the table.
    Grants,
}

/// Records what a query does with stored columns, until [`PolicyChecker::verdict`] holds that against the policies.
pub(super) struct PolicyChecker<'a> {
    schema: &'a Schema,
    governance: &'a Governance,
    pub answer: AnswerKind,
    /// The rules of required steps that bind this analyst.
    requirements: Vec<(&'a Owner, &'a Requirement)>,
    tables: BTreeSet<usize>,
    scanned: BTreeSet<ColumnRef>,
    /// The tables whose rows are counted without naming a column.
    counted: BTreeSet<usize>,
    operations: BTreeSet<(ColumnRef, Operation)>,
    null_tests: BTreeSet<ColumnRef>,
    /// The columns that are shown before they have passed their required steps.
    shown_early: BTreeSet<(ColumnRef, PendingRule)>,
    /// The thresholds that cannot hold, each with the cause.
    unprotected: BTreeSet<(Counted, String)>,
    /// A column whose lineage is unknown. Its uses cannot be checked, so the query is refused.
    unknown_lineage: Option<String>,
}

impl<'a> PolicyChecker<'a> {
    pub fn new(schema: &'a Schema, governance: &'a Governance, plan: &Plan, answer: AnswerKind) -> PolicyChecker<'a> {
        let mut requirements = Vec::new();
        for owner in governance.owners.iter().filter(|owner| !owner.approves) {
            let rules = owner.policy.requirements.iter().filter(|rule| rule.to.includes(&governance.analyst));
            requirements.extend(rules.map(|rule| (owner, rule)));
        }
        PolicyChecker {
            schema,
            governance,
            answer,
            requirements,
            tables: plan.tables(),
            scanned: scanned_columns(plan),
            counted: BTreeSet::new(),
            operations: BTreeSet::new(),
            null_tests: BTreeSet::new(),
            shown_early: BTreeSet::new(),
            unprotected: BTreeSet::new(),
            unknown_lineage: None,
        }
    }

    pub fn record_operation(&mut self, column: ColumnRef, operation: Operation) {
        self.operations.insert((column, operation));
    }

    pub fn record_use(&mut self, column: ColumnRef, used: Use) {
        self.record_operation(column, Operation::Use(used));
    }

    /// Records that the query does `used`, which a grant of `instead` also allows.
    pub fn record_either_use(&mut self, column: ColumnRef, used: Use, instead: Use) {
        let is_blocked = self.is_blocked(column, used) || self.is_blocked(column, instead);
        let is_better = !is_blocked && self.consent(column, instead) > self.consent(column, used);
        self.record_use(column, if is_better { instead } else { used });
    }

    pub fn record_row_count(&mut self, tables: &BTreeSet<usize>) {
        self.counted.extend(tables);
    }

    /// Outer joins and `NOT IN` test their keys for NULL. On any other column that is a filter.
    pub fn record_null_test(&mut self, column: ColumnRef) {
        self.null_tests.insert(column);
    }

    pub fn record_unknown_lineage(&mut self, name: String) {
        self.unknown_lineage = Some(name);
    }

    /// Whether this use would stand in the way of no exact answer. A grant of `select` stands in for it only if all
    /// that is read of the table may be selected.
    pub fn allows(&self, column: ColumnRef, used: Use) -> bool {
        let is_allowed_by = |owner: &Owner| {
            let mut read = self.scanned.iter().filter(|other| other.table == column.table);
            self.consent_of(owner, column, used) == Consent::Exact
                || read.all(|&other| self.is_selectable(owner, other))
        };
        self.governance.owners_of(column.table).all(is_allowed_by) && !self.is_blocked(column, used)
    }

    /// Whether the query has so far made a use of the table that can single out its rows.
    pub fn tells_rows_apart(&self, table: usize) -> bool {
        self.operations.iter().any(|&(column, operation)| {
            column.table == table
                && matches!(operation, Operation::Use(Use::Filter | Use::Join | Use::Group | Use::Order))
        })
    }

    fn columns_of(&self, table: usize) -> impl Iterator<Item = ColumnRef> {
        (0..self.schema.tables[table].columns.len()).map(move |column| ColumnRef { table, column })
    }

    /// Returns the least consent that any owner of the column gives.
    fn consent(&self, column: ColumnRef, used: Use) -> Consent {
        let owners = self.governance.owners_of(column.table);
        owners.map(|owner| self.consent_of(owner, column, used)).min().unwrap_or(Consent::Exact)
    }

    fn consent_of(&self, owner: &Owner, column: ColumnRef, used: Use) -> Consent {
        self.in_effect(owner, column.table, owner.policy.consent(&self.governance.analyst, column, used))
    }

    fn consent_to_rows(&self, owner: &Owner, table: usize) -> Consent {
        self.in_effect(owner, table, owner.policy.consent_to_rows(&self.governance.analyst, table))
    }

    /// An approval stands for every grant. Under the owner's noise, a grant is enough without `exact = true`.
    fn in_effect(&self, owner: &Owner, table: usize, granted: Consent) -> Consent {
        let is_enough = granted == Consent::Granted && self.is_under_noise(owner, table);
        if owner.approves || is_enough { Consent::Exact } else { granted }
    }

    fn is_under_noise(&self, owner: &Owner, table: usize) -> bool {
        self.answer == AnswerKind::Noisy && owner.policy.noise_on(table).is_some()
    }

    fn is_blocked(&self, column: ColumnRef, used: Use) -> bool {
        let analyst = &self.governance.analyst;
        let mut owners = self.governance.owners_of(column.table);
        owners.any(|owner| owner.policy.block(analyst, column, Operation::Use(used)).is_some())
    }

    /// Whether the owner lets the analyst read the column's values as they are.
    fn is_selectable(&self, owner: &Owner, column: ColumnRef) -> bool {
        let analyst = &self.governance.analyst;
        let policy = &owner.policy;
        policy.consent(analyst, column, Use::Select) != Consent::Refused
            && !policy.keeps_back(analyst, column)
            && owner.thresholds(analyst, column.table).next().is_none()
            && policy.noise_on(column.table).is_none()
    }

    pub fn owners(&self, tables: &BTreeSet<usize>) -> BTreeSet<&'a str> {
        tables.iter().flat_map(|&table| self.governance.owners_of(table)).map(|owner| &*owner.name).collect()
    }

    pub fn analyst(&self) -> &'a str {
        &self.governance.analyst
    }

    pub fn has_requirements(&self) -> bool {
        !self.requirements.is_empty()
    }

    /// Returns the rules of required steps that bind the column, with no step passed.
    pub fn required_of(&self, column: ColumnRef) -> Vec<PendingRule> {
        let mut pending = Vec::new();
        for (rule, (owner, requirement)) in self.requirements.iter().enumerate() {
            if owner.tables.contains(&column.table) && requirement.columns.contains(&column) {
                pending.push(PendingRule { rule, passed: 0 });
            }
        }
        pending
    }

    pub fn pass_step(&self, pending: &mut Vec<PendingRule>, step: Step) {
        self.advance(pending, step, |_| true);
    }

    /// A union counts if it has several owners' rows, and all the tables that the rule names.
    pub fn pass_union(&self, pending: &mut Vec<PendingRule>, tables: &BTreeSet<usize>) {
        let has_all = |rule: &Requirement| rule.columns.iter().all(|column| tables.contains(&column.table));
        self.advance(pending, Step::Union, |rule| has_all(rule) && self.owners(tables).len() > 1);
    }

    fn advance(&self, pending: &mut Vec<PendingRule>, taken: Step, counts: impl Fn(&Requirement) -> bool) {
        pending.retain_mut(|progress| {
            let (_, rule) = self.requirements[progress.rule];
            if rule.steps[progress.passed].is_met_by(taken) && counts(rule) {
                progress.passed += 1;
            }
            progress.passed < rule.steps.len()
        });
    }

    /// Records that the column has reached a place where all its required steps must be behind it.
    pub fn require_steps_passed(&mut self, column: ColumnRef, pending: &[PendingRule]) {
        self.shown_early.extend(pending.iter().map(|&progress| (column, progress)));
    }

    /// Returns all that thresholds count in the tables that are read, each with the strictest terms on it.
    pub fn thresholds(&self) -> BTreeMap<Counted, Strictness> {
        let mut strictest = BTreeMap::new();
        for (counted, strictness) in self.threshold_owners().into_keys() {
            let known = strictest.entry(counted).or_insert(strictness);
            *known = known.and(strictness);
        }
        strictest
    }

    /// Returns the thresholds, each with the owners that have set it. Noise takes the place only of those on people.
    fn threshold_owners(&self) -> BTreeMap<(Counted, Strictness), BTreeSet<&'a str>> {
        let mut thresholds: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
        for &table in &self.tables {
            for owner in self.governance.owners_of(table) {
                for rule in owner.thresholds(&self.governance.analyst, table) {
                    if rule.counted.is_owners() || !self.is_under_noise(owner, table) {
                        thresholds.entry((rule.counted.clone(), rule.strictness)).or_default().insert(&owner.name);
                    }
                }
            }
        }
        thresholds
    }

    /// Records that the query does something under which the threshold on these people or owners would not hold.
    pub fn forbid(&mut self, counted: &Counted, why: &str) {
        self.unprotected.insert((counted.clone(), why.to_owned()));
    }

    /// An error tells of one row, so no threshold holds in a query with a step that could fail.
    pub fn record_fallible_step(&mut self, step: &str) {
        let why = format!(
            "{step} could fail, which would tell of one row; use TRY_CAST, or bound the value with least and greatest"
        );
        if let Some(counted) = self.thresholds().keys().next()
            && self.answer == AnswerKind::Exact
        {
            self.forbid(counted, &why);
        }
    }

    /// Allows the query, or refuses it with every reason that there is.
    pub fn verdict(mut self, through_views: &ThroughViews<'_>) -> Result<Verdict, SqlError> {
        let uses = self.settled_uses();
        if self.answer == AnswerKind::Noisy {
            for counted in self.thresholds().into_keys() {
                let why = if counted.is_owners() {
                    "the answer must be noisy, and noise hides a person but not an owner; it needs an approval, or exact = true"
                } else {
                    "the answer must be noisy, and only the same owner's [[noise]] on that table takes its place"
                };
                self.forbid(&counted, why);
            }
        }
        let mut reasons: BTreeMap<RefusalReason<'_>, BTreeSet<&str>> = BTreeMap::new();
        for (reason, owner) in self.missing_consent(&uses, through_views).into_iter().chain(self.broken_rules()) {
            reasons.entry(reason).or_default().insert(owner);
        }
        if let Some(name) = &self.unknown_lineage {
            reasons.insert(RefusalReason::UnknownLineage(name), BTreeSet::new());
        }
        if !reasons.is_empty() {
            return Err(refusal(self.schema, &self.governance.analyst, &reasons));
        }
        let mut notices = Vec::new();
        for ((counted, strictness), owners) in self.threshold_owners() {
            notices.push(notice(self.schema, &counted, strictness, &owners));
        }
        Ok(Verdict { tables: self.tables, uses, notices, noise: None })
    }

    /// Says which grants are missing, and leaves all other rules aside.
    pub fn described_missing_grants(mut self) -> Vec<String> {
        let uses = self.settled_uses();
        let mut reasons = self.missing_consent(&uses, &|_, _| None);
        reasons.extend(self.unknown_lineage.iter().map(|name| (RefusalReason::UnknownLineage(name), "")));
        let analyst = &self.governance.analyst;
        reasons.iter().map(|(reason, owner)| reason.describe(self.schema, analyst, &[*owner].into())).collect()
    }

    /// Returns the uses of each column, once the walk has ended.
    fn settled_uses(&mut self) -> Uses {
        for column in std::mem::take(&mut self.null_tests) {
            if !self.operations.contains(&(column, Operation::Use(Use::Join))) {
                self.record_use(column, Use::Filter);
            }
        }
        let mut uses = Uses::new();
        for &(column, operation) in &self.operations {
            if let Operation::Use(used) = operation {
                uses.entry(column).or_default().insert(used);
            }
        }
        uses
    }

    /// Returns the first basis on which the owner releases an answer with these uses of its table.
    fn release_basis(&self, owner: &Owner, table: usize, uses: &Uses) -> Option<ReleaseBasis> {
        if owner.approves {
            return Some(ReleaseBasis::Approval);
        }
        if owner.policy.require_approval {
            return None;
        }

        let is_selectable = |column: ColumnRef| self.is_selectable(owner, column);
        if self.columns_of(table).any(is_selectable) && uses.keys().copied().all(is_selectable) {
            return Some(ReleaseBasis::SelectableColumns);
        }
        let is_exact = |column: ColumnRef, used: Use| self.consent_of(owner, column, used) == Consent::Exact;
        let are_exact = uses.iter().all(|(&column, uses)| uses.iter().all(|&used| is_exact(column, used)));
        let rows = self.consent_to_rows(owner, table);
        (are_exact && rows == Consent::Exact).then_some(ReleaseBasis::Grants)
    }

    /// Lists what each owner that releases no answer has left out.
    fn missing_consent(&self, all_uses: &Uses, through_views: &ThroughViews<'_>) -> Vec<(RefusalReason<'_>, &'a str)> {
        let mut reasons = Vec::new();
        for &table in &self.tables {
            let mut uses = all_uses.clone();
            uses.retain(|column, _| column.table == table);
            for owner in self.governance.owners_of(table) {
                if self.release_basis(owner, table, &uses).is_some() {
                    continue;
                }
                let missing = match through_views(owner, table) {
                    Some(lines) => lines.into_iter().map(RefusalReason::ThroughView).collect(),
                    None => self.missing_grants(owner, table, &uses),
                };
                reasons.extend(missing.into_iter().map(|reason| (reason, &*owner.name)));
            }
        }
        reasons
    }

    /// Lists the grants that the owner would have to add.
    fn missing_grants(&self, owner: &Owner, table: usize, uses: &Uses) -> Vec<RefusalReason<'_>> {
        if owner.policy.require_approval {
            return vec![RefusalReason::NeedsApproval { table }];
        }
        if uses.is_empty() {
            let consent = self.consent_to_rows(owner, table);
            return vec![RefusalReason::Rows { consent, table }];
        }
        let mut missing_grants = Vec::new();
        for (&column, uses) in uses {
            for consent in [Consent::Refused, Consent::Granted] {
                let lacking = uses.iter().copied().filter(|&used| self.consent_of(owner, column, used) == consent);
                let uses = Vec::from_iter(lacking);
                if !uses.is_empty() {
                    missing_grants.push(RefusalReason::Uses { consent, column, uses });
                }
            }
        }
        missing_grants
    }

    /// Lists the blocks, required steps and thresholds that the query breaks, each with its owner.
    fn broken_rules(&self) -> Vec<(RefusalReason<'_>, &'a str)> {
        let analyst = &self.governance.analyst;
        let mut reasons = Vec::new();
        for &(column, operation) in &self.operations {
            for owner in self.governance.owners_of(column.table) {
                if let Some(rule) = owner.policy.block(analyst, column, operation) {
                    reasons.push((RefusalReason::Blocked { column, operation, line: rule.line }, &*owner.name));
                }
            }
        }
        for &table in &self.counted {
            for owner in self.governance.owners_of(table) {
                let block = |column| owner.policy.block(analyst, column, Operation::Use(Use::Count));
                if let Some(rule) = self.columns_of(table).find_map(block) {
                    reasons.push((RefusalReason::BlockedCount { table, line: rule.line }, &*owner.name));
                }
            }
        }
        for &(column, PendingRule { rule, passed }) in &self.shown_early {
            let (owner, rule) = self.requirements[rule];
            let reason = RefusalReason::ShownEarly { column, steps: &rule.steps, passed, line: rule.line };
            reasons.push((reason, &*owner.name));
        }
        for (counted, why) in &self.unprotected {
            for ((protected, _), owners) in self.threshold_owners() {
                if protected == *counted {
                    reasons
                        .extend(owners.into_iter().map(|owner| (RefusalReason::Unprotected { counted, why }, owner)));
                }
            }
        }
        reasons
    }
}

pub(super) fn scanned_columns(plan: &Plan) -> BTreeSet<ColumnRef> {
    match plan {
        Plan::Scan { table, columns, .. } => {
            columns.iter().map(|&(_, column)| ColumnRef { table: *table, column }).collect()
        }
        _ => plan.inputs().into_iter().flat_map(scanned_columns).collect(),
    }
}
