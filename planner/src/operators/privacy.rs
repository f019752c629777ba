//! The operators of differential privacy: the cap on each person's rows, the noise, and the boundary of a mechanism.

use orq_catalog::SqlError;
use orq_circuit::Bit;
use orq_cost::Ties;

use super::dependencies::KeyDomain;
use super::lowering::Lowering;
use super::recorder::describe_columns;
use super::relation::{Relation, ids_of};
use super::sort::{group_word, starts_of_runs};
use crate::logical::{Cap, ColumnId, ColumnSet, Distribution, Draw, Release};
use crate::physical::{Method, OperatorKind};
use crate::value::{Column, Data, Number};

/// A sort with random ties brings each person's rows together, and the first of them stay.
pub fn cap_operator(
    cx: &mut Lowering<'_>,
    mut input: Relation,
    cap: &Cap,
    wanted: &ColumnSet,
) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    let described = cx.evaluator.names.describe_all(&cap.person, ", ");
    cx.recorder.begin(OperatorKind::Cap { person: described, rows: cap.rows }, &[&input]);
    let most = cap.rows as usize;
    let mut key = cx.evaluator.columns_for(&mut input, &cap.person)?;
    if input.most_alike(&key, &key) <= most {
        cx.recorder.note(Method::WithinCap);
        return Ok(cx.recorder.end(input.keeping(wanted)));
    }
    let word = group_word(graph, cx.rules, &input, &key);
    let order = cx.sorter.sort(&word, input.rows, input.rows, Ties::Random)?;
    let stays = graph.backward(order, starts_of_runs(graph, order, &word, input.rows, most));
    input.valid = graph.and(input.valid, stays);

    // A row's place among those of its person is never computed, but it bounds what joins with the person.
    if most > 1 {
        let place = cx.evaluator.names.fresh("place");
        input.dependencies.domains.push(KeyDomain { column: place, size: most });
        key.push(place);
    }
    input.dependencies.add_key(key, Vec::new());
    Ok(cx.recorder.end(input.keeping(wanted)))
}

pub fn draw_operator(
    cx: &mut Lowering<'_>,
    mut input: Relation,
    draws: &[(ColumnId, Draw)],
    wanted: &ColumnSet,
) -> Relation {
    cx.recorder.begin(OperatorKind::Draw { columns: describe_columns(&cx.evaluator.names, draws) }, &[&input]);
    for (id, Draw { distribution, scale, digits }) in draws {
        let units = match distribution {
            Distribution::Laplace => scale.laplace(cx.graph, input.rows),
            Distribution::Geometric => scale.geometric(cx.graph, input.rows),
        };
        input.add(*id, Column::new(Data::Number(Number::from_int(units, *digits)), Bit::ZERO));
    }
    cx.recorder.end(input.keeping(wanted))
}

/// Gives the columns of a release. `lower_input` is called only for the first copy of it.
pub fn release_operator(
    cx: &mut Lowering<'_>,
    release: &Release,
    lower_input: impl FnOnce(&mut Lowering<'_>) -> Result<Relation, SqlError>,
) -> Result<Relation, SqlError> {
    let kind = OperatorKind::Release { columns: describe_columns(&cx.evaluator.names, &release.columns) };
    let (input, columns) = match cx.releases.get(&release.number).cloned() {
        Some(earlier) => {
            cx.recorder.begin(kind, &[]);
            cx.recorder.note(Method::SameRelease);
            earlier
        }
        None => {
            let earlier_faults = cx.evaluator.faults.len();
            let input = lower_input(cx)?;
            cx.recorder.begin(kind, &[&input]);
            let exprs = Vec::from_iter(release.columns.iter().map(|(_, expr)| expr.clone()));
            let columns = cx.evaluator.evaluate_all(&input, &exprs)?;
            if let Some(fault) = cx.evaluator.faults.get(earlier_faults) {
                return Err(could_fail(&fault.error));
            }
            cx.releases.insert(release.number, (input.clone(), columns.clone()));
            (input, columns)
        }
    };
    let mut output = Relation::new(&mut cx.evaluator.names, input.rows);
    output.bound = input.bound;
    output.valid = input.valid;
    output.add_all(&release.columns, columns);
    output.dependencies.add_key(ids_of(&release.columns[..release.keys]).collect(), Vec::new());
    Ok(cx.recorder.end(output))
}

/// Only lowering knows whether a count of rows can fail the query, since that depends on keys and sizes.
fn could_fail(fault: &SqlError) -> SqlError {
    let fault = fault.message.lines().next().unwrap_or_default();
    SqlError::policy(format!(
        "refused by policy:\n  the answer must be noisy, and this query could fail with `{fault}`, which no noise would hide"
    ))
    .help("join and look up on declared keys, aggregate inside the subquery, and leave max_join_rows unset")
}
