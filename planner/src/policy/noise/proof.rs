//! Proves that each row below an aggregate belongs to one person, and finds the aggregates that go across people.
//!
//! A relation is either [`Personal`] or *public*. A public one depends only on tables without a rule, on noisy
//! releases, and on the row of an enclosing query. The walk refuses whatever would be neither, and the result must be
//! public. The match on operators has no default arm: a new one does not compile until its rule is decided here.

use std::collections::BTreeSet;

use orq_catalog::SqlError;
use orq_meter::spend;

use super::person::{Equality, PersonPart, Personal, equalities_in, without_idle_casts};
use super::terms::Terms;
use crate::logical::{
    Aggregates, ColumnId, ColumnSet, Expr, Names, PartFilter, Plan, PrivacyStep, Query, Reducer, Release, WindowCall,
    exprs_of,
};
use crate::rewrite::{Rules, factor_or, filter_pushdown};

/// A plan, with the columns that name its people added.
pub(super) struct Proven {
    pub plan: Plan,
    /// There is nothing here for a public relation.
    pub people: Option<Personal>,
}

/// A grouping whose groups have the rows of several people. The plan has a release with its number in its place.
pub(super) struct AcrossPeople {
    /// Copies of the grouping as it was bound are one release.
    bound: Plan,
    pub input: Plan,
    pub people: Personal,
    pub keys: Vec<(ColumnId, Expr)>,
    pub aggregates: Aggregates,
}

pub(super) struct Prover<'a> {
    pub terms: &'a Terms<'a>,
    pub names: &'a mut Names,
    groupings: Vec<AcrossPeople>,
}

/// Refuses the query unless its result is public. Gives the groupings that need a mechanism, the innermost first.
pub(super) fn prove(query: &mut Query, terms: &Terms<'_>) -> Result<Vec<AcrossPeople>, SqlError> {
    // This brings the equalities of a `WHERE` to their joins, and its filters below any cap on a join's side.
    let plan = without_idle_casts(std::mem::take(&mut query.plan), terms.schema);
    let plan = filter_pushdown::apply(factor_or::apply(plan, &Rules::default()), &Rules::default());
    let mut prover = Prover { terms, names: &mut query.names, groupings: Vec::new() };
    let Proven { plan, people } = prover.relation(plan, &[])?;
    if people.is_some() {
        let help = "end with count, sum, avg, a variance or a percentile, and do not group by the person";
        return Err(
            terms.refusal(format!("each row of the result is about one person ({})", terms.person_names()), help)
        );
    }
    query.plan = plan;
    Ok(prover.groupings)
}

impl Proven {
    fn map(self, wrap: impl FnOnce(Plan) -> Plan) -> Proven {
        Proven { plan: wrap(self.plan), people: self.people }
    }
}

impl Prover<'_> {
    /// Later operators drop each row on which one of the `enforced` equalities fails, before that row can affect
    /// another. So what is proven need only hold for the other rows.
    pub fn relation(&mut self, mut plan: Plan, enforced: &[Equality]) -> Result<Proven, SqlError> {
        self.refuse_user_aggregates(&plan)?;
        let outer = match plan {
            Plan::Aggregate { .. } | Plan::Window { .. } | Plan::Limit { .. } | Plan::Union { .. } => {
                plan.outer_columns()
            }
            _ => ColumnSet::new(),
        };
        let mut proven = match plan {
            Plan::Scan { table, columns, parts } => self.scan(table, columns, parts),
            Plan::Values { .. } => Proven { plan, people: None },
            Plan::Filter { input, conditions } => {
                let enforced = [enforced, &equalities_in(&conditions)].concat();
                self.relation(*input, &enforced)?.map(|input| input.filter(conditions))
            }
            Plan::Extend { input, columns } => {
                let mut proven = self.relation(*input, enforced)?;
                for part in proven.people.iter_mut().flat_map(|people| &mut people.parts) {
                    for (id, expr) in &columns {
                        part.learn_copy(*id, expr, &part.clone());
                    }
                }
                proven.map(|input| input.extend(columns))
            }
            Plan::Join { kind, left, right, on } => self.join(kind, *left, *right, on, enforced)?,
            Plan::GroupJoin { left, right, on, aggregates } => {
                self.subquery(*left, *right, on, aggregates, enforced)?
            }
            Plan::Aggregate { input, keys, aggregates } => self.grouping(*input, keys, aggregates, &outer)?,
            Plan::Window { input, partition, order, calls } => {
                let proven = self.relation(*input, &[])?;
                // Only the aggregate above can read the windows of a percentile, and that has the same partition.
                if !calls.iter().all(|(id, _)| self.names.is_ordered_set(*id)) {
                    let help = "add the person to its PARTITION BY, or apply it to the noisy aggregates";
                    self.require_one_person(&proven, &partition, &outer, "a window", help)?;
                }
                proven.map(|input| input.window(partition, order, calls))
            }
            Plan::Limit { input, selection } => {
                let proven = self.relation(*input, &[])?;
                let help = "limit the noisy aggregates, or number each person's rows with row_number() OVER (PARTITION BY the person)";
                self.require_one_person(&proven, &[], &outer, "a LIMIT or OFFSET", help)?;
                proven.map(|input| Plan::Limit { input: Box::new(input), selection })
            }
            Plan::Union { columns, inputs } => self.union(columns, inputs, &outer)?,
            Plan::Privacy { .. } => unreachable!("a plan is proven once"),
        };
        proven.people = proven.people.map(|people| people.given(enforced));
        Ok(proven)
    }

    fn scan(&mut self, table: usize, mut columns: Vec<(ColumnId, usize)>, filter: PartFilter) -> Proven {
        let Some(rule) = self.terms.rules.get(&table) else {
            return Proven { plan: Plan::Scan { table, columns, parts: filter }, people: None };
        };
        let definition = &self.terms.schema.tables[table];
        let mut parts = Vec::new();
        let mut conditions = Vec::new();
        for &position in &rule.person {
            let column = &definition.columns[position];
            let id = match columns.iter().find(|(_, read)| *read == position) {
                Some((id, _)) => *id,
                None => {
                    let id = self.names.stored(&column.name, table, position);
                    columns.push((id, position));
                    id
                }
            };
            parts.push(PersonPart::new(id, column.ty));
            if column.nullable {
                conditions.push(Expr::from(id).is_present());
            }
        }
        let has_one_row_each = definition.keys.iter().any(|key| key.iter().all(|column| rule.person.contains(column)));
        let people = Personal { parts, has_one_row_each, may_outlive: false };
        Proven { plan: Plan::Scan { table, columns, parts: filter }.filter(conditions), people: Some(people) }
    }

    /// Refuses a step that works on all rows that agree in `keys`, unless those are one person's.
    fn require_one_person(
        &self,
        input: &Proven,
        keys: &[Expr],
        outer: &ColumnSet,
        step: &str,
        help: &str,
    ) -> Result<(), SqlError> {
        match &input.people {
            Some(people) if !people.is_fixed_by(&[keys, &exprs_of(outer)].concat()) => {
                Err(self.mixes_people(step, help))
            }
            _ => Ok(()),
        }
    }

    pub fn mixes_people(&self, step: &str, help: &str) -> SqlError {
        let people = self.terms.person_names();
        self.terms.refusal(format!("{step} lets one person's rows change those of others ({people})"), help)
    }

    /// Such an aggregate may depend on where its rows lie, and that on the rows of other people.
    fn refuse_user_aggregates(&self, plan: &Plan) -> Result<(), SqlError> {
        let mut reducers = Vec::new();
        if let Plan::Aggregate { aggregates, .. } | Plan::GroupJoin { aggregates, .. } = plan {
            reducers.extend(aggregates.iter().map(|(_, aggregate)| aggregate.reducer));
        }
        if let Plan::Window { calls, .. } = plan {
            for (_, call) in calls {
                if let WindowCall::Aggregate(aggregate, _) = call {
                    reducers.push(aggregate.reducer);
                }
            }
        }
        for reducer in reducers {
            if let Reducer::User(position) = reducer {
                let why = format!("the aggregate {} is user-defined", self.names.functions.get(position).name);
                return Err(self.terms.refusal(why, "write it with count, sum and avg"));
            }
        }
        Ok(())
    }

    fn grouping(
        &mut self,
        input: Plan,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Aggregates,
        outer: &ColumnSet,
    ) -> Result<Proven, SqlError> {
        spend(40 * input.operators());
        let bound = input.clone().aggregate(keys.clone(), aggregates.clone());
        if let Some(number) = self.groupings.iter().position(|known| known.bound == bound) {
            return Ok(self.release(number));
        }
        let Proven { plan: input, people } = self.relation(input, &[])?;
        let Some(people) = people else {
            return Ok(Proven { plan: input.aggregate(keys, aggregates), people: None });
        };
        let values = Vec::from_iter(keys.iter().map(|(_, key)| key.clone()).chain(exprs_of(outer)));
        if people.is_fixed_by(&values) {
            return Ok(self.within_person(without_side_caps(input), &people, keys, aggregates, outer));
        }
        if !outer.is_empty() {
            let why = "an aggregate across people stands in a correlated subquery, so each outer row would need noise of its own";
            return Err(self
                .terms
                .refusal(why, "group by the correlated columns in a subquery of the FROM, and join with that"));
        }
        if people.parts.iter().all(|part| values.iter().any(|value| part.is_repeated_by(value))) {
            let help = "group by the person's columns of the side that the outer join keeps";
            return Err(self.mixes_people("a GROUP BY on a person that an outer join can make NULL", help));
        }
        self.groupings.push(AcrossPeople { bound, input, people, keys, aggregates });
        Ok(self.release(self.groupings.len() - 1))
    }

    /// Until its mechanism is built, a release stands over the exact grouping, so that ranges can be found through it.
    fn release(&self, number: usize) -> Proven {
        let AcrossPeople { input, keys, aggregates, .. } = &self.groupings[number];
        let ids = keys.iter().map(|(id, _)| *id).chain(aggregates.iter().map(|(id, _)| *id));
        let release = Release { number, columns: ids.map(|id| (id, id.into())).collect(), keys: keys.len() };
        let exact = input.clone().aggregate(keys.clone(), aggregates.clone());
        Proven { plan: exact.privacy(PrivacyStep::Release(release)), people: None }
    }

    /// Proves a grouping whose keys, with the columns of enclosing queries, fix the person.
    fn within_person(
        &mut self,
        input: Plan,
        people: &Personal,
        keys: Vec<(ColumnId, Expr)>,
        aggregates: Aggregates,
        outer: &ColumnSet,
    ) -> Proven {
        let mut parts = Vec::new();
        let mut copies = Vec::new();
        for below in &people.parts {
            let mut part = PersonPart { same: Vec::new(), same_or_null: Vec::new(), ..below.clone() };
            for (id, key) in &keys {
                part.learn_copy(*id, key, below);
            }
            let own = part.same.first().and_then(Expr::as_column);
            part.same.extend(exprs_of(outer).into_iter().filter(|column| below.same.contains(column)));
            part.column = own.unwrap_or_else(|| self.copy(&part.same[0], &mut copies));
            part.same.push(part.column.into());
            parts.push(part);
        }
        let groups_by_person_alone =
            keys.iter().all(|(_, key)| people.parts.iter().any(|part| part.same.contains(key)));
        let grouped = Personal {
            parts,
            has_one_row_each: people.has_one_row_each || groups_by_person_alone,
            // Without keys there is a row even over none.
            may_outlive: people.may_outlive || keys.is_empty(),
        };
        Proven { plan: input.aggregate(keys, aggregates).extend(copies), people: Some(grouped) }
    }

    /// Makes a column that is to hold the value.
    pub fn copy(&mut self, value: &Expr, copies: &mut Vec<(ColumnId, Expr)>) -> ColumnId {
        let id = self.names.fresh(self.names.describe(value));
        copies.push((id, value.clone()));
        id
    }

    fn union(
        &mut self,
        mut columns: Vec<ColumnId>,
        inputs: Vec<(Plan, Vec<Expr>)>,
        outer: &ColumnSet,
    ) -> Result<Proven, SqlError> {
        let mut branches = Vec::new();
        let mut personal = Vec::new();
        for (input, exprs) in inputs {
            let Proven { plan, people } = self.relation(input, &[])?;
            branches.push((plan, exprs));
            personal.extend(people);
        }
        let Some(first) = personal.first() else {
            return Ok(Proven { plan: Plan::Union { columns, inputs: branches }, people: None });
        };
        if personal.len() < branches.len() || !personal.iter().all(|people| people.is_named_like(first)) {
            let why = "a union or a grouping set puts people's rows beside rows that belong to nobody, or to people of another kind";
            return Err(self.terms.refusal(why, "aggregate each branch across people, and combine the results"));
        }
        let mut parts = Vec::new();
        for (place, named) in first.parts.iter().enumerate() {
            let mut part = PersonPart::new(self.names.fresh(self.names.describe(&named.column.into())), named.ty);
            let below = Vec::from_iter(personal.iter().map(|people| &people.parts[place]));
            for (position, &id) in columns.iter().enumerate() {
                let values =
                    Vec::from_iter(below.iter().zip(&branches).map(|(part, (_, exprs))| (part, &exprs[position])));
                if values.iter().all(|(part, value)| part.same.contains(value)) {
                    part.same.push(id.into());
                } else if values.iter().all(|(part, value)| part.is_repeated_by(value) || **value == Expr::NULL) {
                    part.same_or_null.push(id.into());
                }
            }
            let is_everywhere = |column: &Expr| below.iter().all(|part| part.same.contains(column));
            part.same.extend(exprs_of(outer).into_iter().filter(is_everywhere));
            parts.push(part);
        }
        for ((_, exprs), people) in branches.iter_mut().zip(&personal) {
            exprs.extend(people.person());
        }
        columns.extend(parts.iter().map(|part| part.column));
        let may_outlive = personal.iter().any(|people| people.may_outlive);
        let people = Personal { parts, has_one_row_each: false, may_outlive };
        Ok(Proven { plan: Plan::Union { columns, inputs: branches }, people: Some(people) })
    }
}

/// Takes the caps off the sides of joins whose pairs are only aggregated within each person. Such pairs need not be
/// formed, so all of them can count.
pub(super) fn without_side_caps(plan: Plan) -> Plan {
    match plan {
        Plan::Privacy { input, step: PrivacyStep::Cap(_) } => without_side_caps(*input),
        Plan::Privacy { .. } | Plan::Window { .. } | Plan::Limit { .. } => plan,
        _ => plan.map_inputs(&mut without_side_caps),
    }
}

/// Returns the numbers of the SQL calls that these groupings compute.
pub(super) fn call_numbers(groupings: &[AcrossPeople], names: &Names) -> BTreeSet<usize> {
    let columns = groupings.iter().flat_map(|grouping| &grouping.aggregates);
    columns.flat_map(|(id, _)| names.calls(*id)).map(|call| call.number).collect()
}
