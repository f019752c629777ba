//! Reads a materialized view from the store, or has its planes kept there once they are computed.
//!
//! A view is stored under a name that hashes its meaning, the versions of its tables and the layout of its planes. So a
//! stale one is never found. Its gates are emitted either way, since they give that layout, and are dead if it is stored.

use orq_catalog::SqlError;
use orq_circuit::{Bit, Fingerprint, LeadingRows};

use super::derived_table::DerivedTable;
use super::encoding::{encode_table, stored_data};
use super::lowering::Lowering;
use super::relation::Relation;
use crate::context::reads_of;
use crate::logical::{ColumnId, MaterializedView};
use crate::physical::OperatorKind;
use crate::schedule::StoredView;
use crate::value::Column;

/// A view is held whole before it is stored, so it may take only this part of the memory.
const MEMORY_PART: u64 = 4;

/// Gives the `columns` of a view, each with its place from 1 on. Its `rows` have just been lowered, and have raised the
/// faults from `first_fault` on.
pub fn view_operator(
    cx: &mut Lowering<'_>,
    view: &MaterializedView,
    mut rows: Relation,
    first_fault: usize,
    columns: &[(ColumnId, usize)],
) -> Result<Relation, SqlError> {
    let graph = cx.graph;
    let scanned = OperatorKind::Scan { table: usize::MAX, name: format!("{} (materialized)", view.name) };
    cx.recorder.begin(scanned, &[&rows]);
    let ids = cx.evaluator.columns_for(&mut rows, view.outputs.iter())?;
    let mut table = DerivedTable::of(graph, &cx.evaluator.names, &rows, &ids)?;
    table.from_owners = false;
    table.forget_keys();
    let mut planes = Vec::from_iter(encode_table(graph, &rows, &table)?.into_iter().map(|plane| (plane, rows.rows)));
    planes.extend(cx.evaluator.faults[first_fault..].iter().map(|fault| (fault.happened, 1)));

    let mut planes = kept_planes(cx, view, &table, &planes)?.into_iter();
    let mut next = |count: usize| Vec::from_iter(planes.by_ref().take(count));
    let mut scan =
        Relation { bound: rows.bound, valid: next(1)[0], ..Relation::new(&mut cx.evaluator.names, rows.rows) };
    let mut all = Vec::new();
    for definition in &table.definition.columns[1..] {
        let null = next(1)[0];
        let data = stored_data(graph, definition, next(definition.encoding.width()));
        all.push(Column { distinct: rows.rows, ..Column::new(data, null) });
    }
    for fault in &mut cx.evaluator.faults[first_fault..] {
        fault.happened = next(1)[0];
    }
    for &(id, place) in columns {
        scan.add(id, all[place - 1].clone());
    }
    table.restore(graph, &mut scan, columns);
    add_keys(&mut scan, &rows, &ids, columns);
    Ok(cx.recorder.end(scan))
}

/// Gives the planes that the query is to read in place of these, which come with their rows.
fn kept_planes(
    cx: &mut Lowering<'_>,
    view: &MaterializedView,
    table: &DerivedTable,
    planes: &[(Bit, usize)],
) -> Result<Vec<Bit>, SqlError> {
    let context = cx.context;
    let secret = Vec::from_iter(planes.iter().filter(|(plane, _)| plane.as_constant().is_none()));
    let bytes: usize = secret.iter().map(|(_, rows)| rows.div_ceil(8) * context.model.components()).sum();
    if bytes as u64 > context.memory.bytes / MEMORY_PART {
        return Err(SqlError::limit(format!("the view {} is too large to keep", view.name)));
    }

    let mut hasher = blake3::Hasher::new();
    let mut tables = Vec::new();
    hasher.update(&view.meaning);
    for read in reads_of(&view.plan) {
        let size = context.tables[read.table];
        hasher.update(format!("{size:?};").as_bytes());
        tables.push(LeadingRows { table: read.table, rows: size.rows });
    }
    let encodings = Vec::from_iter(table.definition.columns.iter().map(|column| (column.ty, &column.encoding)));
    let layout = Vec::from_iter(planes.iter().map(|(plane, rows)| (plane.as_constant(), rows)));
    hasher.update(format!("{:?} {encodings:?} {layout:?}", context.options.max_join_rows).as_bytes());
    let name = Fingerprint(hasher.finalize().into());

    // Two computations of a view may have their rows in different places, so all uses take the planes of the first.
    let place = cx.views.iter().position(|stored| stored.name == name).unwrap_or(cx.views.len());
    if place == cx.views.len() {
        let is_stored = (context.stored)(&name);
        let mut stored = StoredView { name, is_stored, tables, planes: Vec::new(), rows: Vec::new() };
        for (number, &&(plane, rows)) in secret.iter().enumerate() {
            stored.planes.push(if is_stored { cx.graph.stored_plane(place, number, rows) } else { plane });
            stored.rows.push(rows);
        }
        cx.views.push(stored);
    }
    let mut kept = cx.views[place].planes.iter();
    let next =
        |&(plane, _): &(Bit, usize)| if plane.as_constant().is_some() { Some(plane) } else { kept.next().copied() };
    Ok(planes.iter().filter_map(next).collect())
}

/// Gives the scan the keys that its columns have in the view's `rows`, where the view's columns are `ids`.
fn add_keys(scan: &mut Relation, rows: &Relation, ids: &[ColumnId], columns: &[(ColumnId, usize)]) {
    let in_view = |key: &[(ColumnId, usize)]| Vec::from_iter(key.iter().map(|&(_, place)| ids[place - 1]));
    let in_scan = |key: &[(ColumnId, usize)]| Vec::from_iter(key.iter().map(|&(id, _)| id));
    let is_key = |key: &[(ColumnId, usize)]| rows.is_unique(&in_view(key), &[]);
    for column in columns.chunks(1) {
        if rows.is_unique(&in_view(column), &in_view(column)) {
            scan.dependencies.add_key(in_scan(column), if is_key(column) { Vec::new() } else { in_scan(column) });
        }
    }
    // A view lists its key first as a rule, so later columns are dropped first.
    let mut key = columns.to_vec();
    if is_key(&key) {
        for place in (0..key.len()).rev() {
            let column = key.remove(place);
            if !is_key(&key) {
                key.insert(place, column);
            }
        }
        scan.dependencies.add_key(in_scan(&key), Vec::new());
    }
}
