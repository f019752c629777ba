//! A materialized view's shares in the store: one plane after another, each as it lies in memory.

use std::ops::Range;

use orq_error::{Error, Result};
use orq_mpc::blocks::Vector;
use orq_mpc::{Bits, Layout};
use orq_planner::Program;

use super::store::Store;
use super::values::Value;

const WORD_ROWS: usize = 64;
const WORD_BYTES: usize = 8;

/// Offers the store the views that the program has computed, and takes their planes off the end of its outputs.
pub(super) fn keep_views(program: &Program, store: &dyn Store, outputs: &mut Vec<Value>) -> Result {
    for view in program.views.iter().rev().filter(|view| !view.is_stored) {
        let planes = outputs.split_off(outputs.len() - view.planes.len());
        let bytes = Vec::from_iter(planes.iter().map(|plane| plane.bits().memory()));
        store.keep_view(view.name, &view.tables, &bytes)?;
    }
    Ok(())
}

/// Reads some rows of one plane of a stored view.
pub(super) fn read_plane(
    program: &Program,
    store: &dyn Store,
    layout: Layout,
    view: u32,
    plane: u32,
    rows: Range<usize>,
) -> Result<Bits> {
    let view = &program.views[view as usize];
    let component_bytes = |rows: usize| rows.div_ceil(WORD_ROWS) * WORD_BYTES;
    let components = layout.components();
    let all_rows = view.rows[plane as usize];
    let start: usize = view.rows[..plane as usize].iter().map(|&rows| components * component_bytes(rows)).sum();

    let first_word = rows.start / WORD_ROWS;
    let read_rows = first_word * WORD_ROWS..rows.end.next_multiple_of(WORD_ROWS).min(all_rows);
    let length = component_bytes(read_rows.len());
    let mut bits = Bits::constant(layout, read_rows.len(), false);
    for component in 0..components {
        let offset = start + component * component_bytes(all_rows) + first_word * WORD_BYTES;
        let bytes = store.view_bytes(&view.name, offset..offset + length)?;
        if bytes.len() != length {
            return Err(Error::failed("a stored view has the wrong size"));
        }
        bits.memory_mut()[component * length..][..length].copy_from_slice(&bytes);
    }
    Ok(bits.slice(rows.start - read_rows.start..rows.end - read_rows.start))
}
