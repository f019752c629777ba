//! Which parts of the tables a query reads. The members take all others to be absent, before any policy is checked.

use std::collections::BTreeMap;

use orq_catalog::{Partition, Schema, SqlError, Table};

use super::deep::Deep;
use crate::budget::Budget;
use crate::context::{PartLabel, holds_of, value_of};
use crate::logical::{Expr, OwnerSet, PartFilter, Plan, prune_parts};
use crate::sql::bind_row_condition;

type FiltersByTable = BTreeMap<usize, Vec<PartFilter>>;

/// The filters that a query's scans put on each table's parts.
pub struct Scans {
    filters: Deep<FiltersByTable>,
    budget: Budget,
}

impl Scans {
    /// Gives the scans of a bound plan their filters, and collects those.
    pub(super) fn of(plan: &mut Plan, schema: &Schema, budget: &Budget) -> Scans {
        *plan = prune_parts(std::mem::take(plan), schema);
        let mut filters = FiltersByTable::new();
        for_each_scan(plan, &mut |table, filter| {
            let known = filters.entry(table).or_default();
            if !known.contains(filter) {
                known.push(filter.clone());
            }
        });
        // Where all scans of a table ask for the same partitions, the plan is given no others to pass over.
        for_each_scan(plan, &mut |table, filter| {
            if filters[&table].iter().all(|other| other.partitions == filter.partitions) {
                filter.partitions = Expr::TRUE;
            }
        });
        Scans { filters: Deep::new(filters), budget: budget.clone() }
    }

    fn filters_of(&self, table: usize) -> &[PartFilter] {
        static UNFILTERED: [PartFilter; 1] = [PartFilter::ALL];
        self.filters.get(&table).map_or(&UNFILTERED, Vec::as_slice)
    }

    /// Returns false if the query's filters on the owner's column leave all of this owner's rows of the table out.
    pub fn reads_owner(&self, table: usize, owner: &str) -> bool {
        self.filters_of(table).iter().any(|filter| filter.owners.contains(owner))
    }

    /// Whether some scan of the table leaves some owners out.
    pub fn skips_owners(&self, table: usize) -> bool {
        self.filters_of(table).iter().any(|filter| filter.owners != OwnerSet::ALL)
    }

    /// Whether some scan of the table leaves some partitions out.
    pub fn skips_partitions(&self, table: usize) -> bool {
        self.filters_of(table).iter().any(|filter| filter.partitions != Expr::TRUE)
    }

    /// Says of each of the table's parts whether any scan reads it.
    pub fn reads_parts(&self, table: usize, labels: &[PartLabel]) -> Result<Vec<bool>, SqlError> {
        let mut is_read = vec![false; labels.len()];
        for passes in self.passes_by_scan(table, labels)? {
            for (is_read, passes) in is_read.iter_mut().zip(passes) {
                *is_read |= passes;
            }
        }
        Ok(is_read)
    }

    /// Lists the owners that are granted `INSERT` by name, and of whose rows some scan asks for any and finds none.
    /// `definition` is the table as the parties have it, and `labels` are its parts.
    pub fn absent_owners(
        &self,
        table: usize,
        definition: &Table,
        labels: &[PartLabel],
    ) -> Result<Vec<String>, SqlError> {
        let mut absent = Vec::new();
        for (filter, passes) in self.filters_of(table).iter().zip(self.passes_by_scan(table, labels)?) {
            let present = labels.iter().zip(passes).filter(|(_, passes)| *passes).map(|(label, _)| &*label.owner);
            let missing = definition.inserters.named_except(present).into_iter();
            absent.extend(missing.filter(|name| asks_for(&filter.owners, name)).map(String::from));
        }
        absent.sort();
        absent.dedup();
        Ok(absent)
    }

    fn passes_by_scan(&self, table: usize, labels: &[PartLabel]) -> Result<Vec<Vec<bool>>, SqlError> {
        let evaluate = || Ok(self.filters_of(table).iter().map(|filter| filter.passes(labels)).collect());
        if self.skips_partitions(table) { self.budget.within(evaluate) } else { evaluate() }
    }
}

/// A grant has its names in lower case, and no two members' names differ only in case.
fn asks_for(owners: &OwnerSet, grantee: &str) -> bool {
    match owners {
        OwnerSet::Only(names) => names.iter().any(|name| name.eq_ignore_ascii_case(grantee)),
        OwnerSet::Except(names) => !names.iter().any(|name| name.eq_ignore_ascii_case(grantee)),
    }
}

fn for_each_scan(plan: &mut Plan, visit: &mut dyn FnMut(usize, &mut PartFilter)) {
    if let Plan::Scan { table, parts, .. } = plan {
        visit(*table, parts);
    }
    for input in plan.inputs_mut() {
        for_each_scan(input, visit);
    }
}

/// Picks the partitions of a table that meet a condition in SQL, which may read no other column. `now()` gives `time`,
/// in seconds since 1970.
pub fn partitions_where(
    schema: &Schema,
    table: usize,
    sql: &str,
    time: u64,
    partitions: Vec<Partition>,
) -> Result<Vec<Partition>, SqlError> {
    let definition = &schema.tables[table];
    let Some(place) = definition.partition_column else {
        return Err(SqlError::new(format!(
            "{} has no PARTITION BY LIST, so no condition can pick rows",
            definition.name
        )));
    };
    let name = &definition.columns[place].name;
    Budget::default().within(|| {
        let (condition, columns) = bind_row_condition(schema, table, sql, time)?;
        if !condition.only(&|column| column == columns[place]) {
            return Err(SqlError::new(format!(
                "the condition may read only {name}, by which the table is partitioned"
            )));
        }
        let condition = condition.substitute(&[(columns[place], PartFilter::VALUE.into())]);
        let mut picked = Vec::new();
        for partition in partitions {
            let Some(holds) = value_of(definition, &partition).and_then(|value| holds_of(&condition, &value)) else {
                let value = orq_error::excerpt(partition.value.as_deref().unwrap_or("NULL"));
                return Err(SqlError::new(format!("the condition cannot be evaluated where {name} is {value}")));
            };
            if holds {
                picked.push(partition);
            }
        }
        Ok(picked)
    })
}
