//! Holds each use against every owner's policy, and words the refusal.

use std::collections::{BTreeMap, BTreeSet};

use orq_catalog::{Schema, SqlError};
use orq_policy::{ColumnRef, Governance, Operation, Owner, Requirement, Step, Use};

use super::trace::Flow;
use crate::Plan;

const MAX_REASONS: usize = 12;

/// What an allowed query does with the owners' tables.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Verdict {
    pub tables: BTreeSet<usize>,
    pub uses: BTreeMap<ColumnRef, BTreeSet<Use>>,
    /// The thresholds that apply, as the analyst is told of them.
    pub notices: Vec<String>,
}

impl Verdict {
    pub fn uses_by_name(&self, schema: &Schema) -> BTreeMap<String, Vec<String>> {
        let names = |uses: &BTreeSet<Use>| uses.iter().map(Use::to_string).collect();
        self.uses.iter().map(|(column, uses)| (column.name(schema), names(uses))).collect()
    }

    /// The last check, once it is known whether the plan can fail on a count of rows. Under a threshold it must not.
    pub(crate) fn seal(&self, mut plan: Plan) -> Result<Plan, SqlError> {
        if let (Some(notice), Some(fault)) = (self.notices.first(), plan.delivery.faults.first()) {
            let fault = fault.error.message.lines().next().unwrap_or_default();
            let why = format!("this query could fail with `{fault}`, which would tell of fewer people");
            return Err(SqlError::policy(format!("refused by policy:\n  {notice}\n  {why}"))
                .help("join and look up on declared keys, or aggregate inside the subquery"));
        }
        plan.explanation.notices.clone_from(&self.notices);
        Ok(plan)
    }
}

pub(super) struct Judge<'a> {
    schema: &'a Schema,
    governance: &'a Governance,
    /// The rules of required steps that bind this analyst.
    requirements: Vec<(&'a Owner, &'a Requirement)>,
    tables: BTreeSet<usize>,
    operations: BTreeSet<(ColumnRef, Operation)>,
    null_tests: BTreeSet<ColumnRef>,
    /// Each with the rule and the number of its steps that were passed.
    early: BTreeSet<(ColumnRef, usize, usize)>,
    unprotected: BTreeSet<(ColumnRef, &'static str)>,
    lost: Option<String>,
}

fn list<T: ToString>(items: impl IntoIterator<Item = T>, separator: &str) -> String {
    Vec::from_iter(items.into_iter().map(|item| item.to_string())).join(separator)
}

fn named(owners: &[&str]) -> String {
    format!("{} {}", if owners.len() == 1 { "owner" } else { "owners" }, owners.join(", "))
}

impl<'a> Judge<'a> {
    pub fn new(schema: &'a Schema, governance: &'a Governance) -> Judge<'a> {
        let asked = governance.owners.iter().filter(|owner| !owner.approves);
        let requirements = asked.flat_map(|owner| owner.policy.requirements.iter().map(move |rule| (owner, rule)));
        let requirements = requirements.filter(|(_, rule)| rule.to.includes(&governance.analyst)).collect();
        let (tables, operations, null_tests, early, unprotected, lost) = Default::default();
        Judge { schema, governance, requirements, tables, operations, null_tests, early, unprotected, lost }
    }

    pub fn read(&mut self, table: usize) {
        self.tables.insert(table);
    }

    pub fn note(&mut self, column: ColumnRef, operation: Operation) {
        self.operations.insert((column, operation));
    }

    pub fn demand(&mut self, column: ColumnRef, used: Use) {
        self.note(column, Operation::Use(used));
    }

    /// The query does `used`, which a grant of `instead` also allows.
    pub fn demand_either(&mut self, column: ColumnRef, used: Use, instead: Use) {
        let is_lacking = !self.refusers(column, used).is_empty() && !self.is_blocked(column, used);
        self.demand(column, if is_lacking && self.allows(column, instead) { instead } else { used });
    }

    /// Outer joins and `NOT IN` test their keys for NULL. On any other column that is a filter.
    pub fn test_for_null(&mut self, column: ColumnRef) {
        self.null_tests.insert(column);
    }

    pub fn lose_track(&mut self, name: String) {
        self.lost = Some(name);
    }

    pub fn allows(&self, column: ColumnRef, used: Use) -> bool {
        self.refusers(column, used).is_empty() && !self.is_blocked(column, used)
    }

    fn refusers(&self, column: ColumnRef, used: Use) -> Vec<&'a str> {
        let grants = |owner: &Owner| owner.approves || owner.policy.grants(&self.governance.analyst, column, used);
        self.governance.owners_of(column.table).filter(|owner| !grants(owner)).map(|owner| &*owner.name).collect()
    }

    fn is_blocked(&self, column: ColumnRef, used: Use) -> bool {
        !self.blockers(column, Operation::Use(used)).is_empty()
    }

    /// Each owner with the line of its rule.
    fn blockers(&self, column: ColumnRef, operation: Operation) -> Vec<(&'a str, usize)> {
        let block = |owner: &'a Owner| {
            let mut rules = owner.policy.blocks.iter().filter(|rule| rule.to.includes(&self.governance.analyst));
            let rule = rules.find(|rule| rule.columns.contains(&column) && rule.operations.contains(&operation))?;
            Some((&*owner.name, rule.line))
        };
        self.governance.owners_of(column.table).filter_map(block).collect()
    }

    pub fn owners(&self, tables: &BTreeSet<usize>) -> BTreeSet<&'a str> {
        tables.iter().flat_map(|&table| self.governance.owners_of(table)).map(|owner| &*owner.name).collect()
    }

    pub fn has_requirements(&self) -> bool {
        !self.requirements.is_empty()
    }

    pub fn required_of(&self, column: ColumnRef) -> Vec<(usize, usize)> {
        let binds = |(owner, rule): &(&Owner, &Requirement)| {
            owner.tables.contains(&column.table) && rule.columns.contains(&column)
        };
        (0..self.requirements.len()).filter(|&rule| binds(&self.requirements[rule])).map(|rule| (rule, 0)).collect()
    }

    pub fn after(&self, flow: Flow, step: Step) -> Flow {
        self.advance(flow, step, |_| true)
    }

    /// A union counts if it has several owners' rows, and all the tables that the rule names.
    pub fn after_union(&self, flow: Flow, tables: &BTreeSet<usize>) -> Flow {
        let has_all = |rule: &Requirement| rule.columns.iter().all(|column| tables.contains(&column.table));
        self.advance(flow, Step::Union, |rule| has_all(rule) && self.owners(tables).len() > 1)
    }

    fn advance(&self, mut flow: Flow, taken: Step, counts: impl Fn(&Requirement) -> bool) -> Flow {
        flow.owed.retain_mut(|(rule, passed)| {
            let (_, rule) = self.requirements[*rule];
            *passed += usize::from(rule.steps[*passed].is_met_by(taken) && counts(rule));
            *passed < rule.steps.len()
        });
        flow
    }

    /// The flow has reached a place where it must owe no step.
    pub fn settle(&mut self, flow: &Flow) {
        self.early.extend(flow.owed.iter().map(|&(rule, passed)| (flow.column, rule, passed)));
    }

    /// Each column that names people, with the largest threshold on it.
    pub fn thresholds_on(&self, table: usize) -> BTreeMap<ColumnRef, u32> {
        self.thresholds(table).into_keys().collect()
    }

    /// The owners of each, in rising order.
    fn thresholds(&self, table: usize) -> BTreeMap<(ColumnRef, u32), Vec<&'a str>> {
        let mut thresholds: BTreeMap<_, Vec<&str>> = BTreeMap::new();
        for owner in self.governance.owners_of(table).filter(|owner| !owner.waives_thresholds) {
            let rules = owner.policy.thresholds.iter().filter(|rule| rule.to.includes(&self.governance.analyst));
            for rule in rules.filter(|rule| rule.person.table == table) {
                thresholds.entry((rule.person, rule.at_least)).or_default().push(&owner.name);
            }
        }
        thresholds
    }

    /// The query does something under which the threshold on this column would not hold.
    pub fn forbid(&mut self, person: ColumnRef, why: &'static str) {
        self.unprotected.insert((person, why));
    }

    pub fn verdict(mut self) -> Result<Verdict, SqlError> {
        for column in std::mem::take(&mut self.null_tests) {
            if !self.operations.contains(&(column, Operation::Use(Use::Join))) {
                self.demand(column, Use::Filter);
            }
        }
        let mut uses: BTreeMap<ColumnRef, BTreeSet<Use>> = BTreeMap::new();
        for &(column, operation) in &self.operations {
            if let Operation::Use(used) = operation {
                uses.entry(column).or_default().insert(used);
            }
        }
        let mut reasons = [self.missing_consent(&uses), self.missing_grants(&uses), self.broken_rules()].concat();
        if reasons.len() > MAX_REASONS {
            let more = reasons.split_off(MAX_REASONS).len();
            reasons.push(format!("and {more} more"));
        }
        if !reasons.is_empty() {
            return Err(SqlError::policy(format!("refused by policy:\n  {}", reasons.join("\n  "))));
        }
        let thresholds = self.tables.iter().flat_map(|&table| self.thresholds(table));
        let notice = |((person, at_least), owners): ((ColumnRef, u32), Vec<&str>)| {
            let (owners, person) = (named(&owners), person.name(self.schema));
            format!(
                "a threshold of {owners} applies: rows that stand on fewer than {at_least} distinct {person} are withheld"
            )
        };
        Ok(Verdict { notices: thresholds.map(notice).collect(), tables: self.tables, uses })
    }

    fn grant_for(&self, column: &str, uses: impl IntoIterator<Item = Use>) -> String {
        let (analyst, uses) =
            (&self.governance.analyst, list(uses.into_iter().map(|used| format!("\"{used}\"")), ", "));
        format!("\n    to allow it: [[grant]] with columns = [{column:?}], to = [{analyst:?}], uses = [{uses}]")
    }

    fn missing_consent(&self, uses: &BTreeMap<ColumnRef, BTreeSet<Use>>) -> Vec<String> {
        let (analyst, mut reasons) = (&self.governance.analyst, Vec::new());
        for &table in &self.tables {
            let name = &self.schema.tables[table].name;
            let owners = |lacks: &dyn Fn(&Owner) -> bool| -> Vec<&str> {
                self.governance.owners_of(table).filter(|it| !it.approves && lacks(it)).map(|it| &*it.name).collect()
            };
            let demanding = owners(&|owner| owner.policy.require_approval);
            if !demanding.is_empty() {
                reasons.push(format!("{name}: each query needs the approval of {}", named(&demanding)));
            }
            // Whoever grants nothing on a table is named below with the columns, if the query uses any.
            let silent = owners(&|owner| !owner.policy.grants_rows(analyst, table));
            if !silent.is_empty() && uses.keys().all(|column| column.table != table) {
                let first = ColumnRef { table, column: 0 }.name(self.schema);
                let (owners, grant) = (named(&silent), self.grant_for(&first, [Use::Count]));
                reasons
                    .push(format!("{name}: to count its rows, {analyst} needs some grant on it from {owners}{grant}"));
            }
        }
        reasons
    }

    fn missing_grants(&self, uses: &BTreeMap<ColumnRef, BTreeSet<Use>>) -> Vec<String> {
        let mut missing: BTreeMap<(ColumnRef, Vec<&str>), Vec<Use>> = BTreeMap::new();
        for (&column, uses) in uses {
            uses.iter().for_each(|&used| missing.entry((column, self.refusers(column, used))).or_default().push(used));
        }
        let reason = |((column, owners), uses): ((ColumnRef, Vec<&str>), Vec<Use>)| {
            let (column, analyst, all) = (column.name(self.schema), &self.governance.analyst, list(&uses, ", "));
            format!(
                "{column}: {analyst} has no grant to {all} from {}{}",
                named(&owners),
                self.grant_for(&column, uses)
            )
        };
        missing.into_iter().filter(|((_, owners), _)| !owners.is_empty()).map(reason).collect()
    }

    fn broken_rules(&self) -> Vec<String> {
        let mut reasons = Vec::new();
        for &(column, operation) in &self.operations {
            for (owner, line) in self.blockers(column, operation) {
                let column = column.name(self.schema);
                reasons.push(format!(
                    "{column}: owner {owner} blocks {operation}, by the [[block]] at line {line} of its policy"
                ));
            }
        }
        for &(column, rule, passed) in &self.early {
            let (Owner { name, .. }, Requirement { steps, line, .. }) = self.requirements[rule];
            let hint = if steps[passed] == Step::Union {
                "\n    unite whole tables' plain columns, and filter afterwards"
            } else {
                ""
            };
            reasons.push(format!(
                "{}: owner {name} requires {} before it is shown, by the [[require]] at line {line} of its policy; {} is missing{hint}",
                column.name(self.schema),
                list(steps, ", then "),
                steps[passed],
            ));
        }
        for &(person, why) in &self.unprotected {
            let owners = self.thresholds(person.table).into_iter().filter(|((column, _), _)| *column == person);
            let owners = Vec::from_iter(BTreeSet::from_iter(owners.flat_map(|(_, owners)| owners)));
            reasons.push(format!(
                "{}: the threshold of {} cannot hold: {why}",
                person.name(self.schema),
                named(&owners)
            ));
        }
        reasons.extend(self.lost.iter().map(|name| format!("the uses of {name} cannot be followed")));
        reasons
    }
}
