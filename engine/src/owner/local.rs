//! An owner's step on its own rows: the parties' operators, under the protocol of one party.

use std::borrow::Cow;
use std::sync::Arc;

use orq_catalog::Schema;
use orq_error::{Error, Result};
use orq_mpc::Scheme;
use orq_planner::{TableRead, Work};

use super::holding::{Holdings, part_of};
use super::rows::Rows;
use crate::exec::in_the_clear;

/// Computes the step's rows, valid or not. There may be fewer than planned, if a database has filtered or grouped them.
pub(crate) fn compute(schema: &Schema, work: &Work, tables: &Holdings) -> Result<Rows> {
    let scheme = Scheme::Clear;
    let first_made = schema.tables.len();
    let mut schema = Cow::Borrowed(schema);
    let mut work = Cow::Borrowed(work);
    let mut held = Vec::new();
    for TableRead { table, .. } in work.reads() {
        let part = part_of(tables, table)?;
        let rows = part.count();
        while let Some((grouping, groups)) =
            part.grouped(|| work.grouping(&schema, table, rows, &*scheme.cost_model()))?
        {
            held.push((schema.tables.len(), Arc::new(groups)));
            schema.to_mut().tables.push(grouping.definition);
            work = Cow::Owned(grouping.rest);
        }
    }
    for TableRead { table, .. } in work.reads().into_iter().filter(|read| read.table < first_made) {
        held.push((table, part_of(tables, table)?.rows(&work.conditions(table))?));
    }
    let mut sizes = vec![0; schema.tables.len()];
    for (table, data) in held.iter() {
        sizes[*table] = data.rows;
    }
    // A refusal is passed on to the analyst, and this one could quote a secret count of rows.
    let plan = work.plan(&schema, &sizes, &*scheme.cost_model()).map_err(Error::failed)?;
    let planes = in_the_clear(&plan, held.iter().map(|(table, data)| (*table, &**data)))?;
    Ok(Rows::new(work.definition(), plan.delivery.rows(), planes))
}
