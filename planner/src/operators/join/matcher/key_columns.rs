//! The columns behind a join's keys, from which the owners' orders are found.

use std::ops::Range;

use orq_catalog::MAX_ORDER_BITS;
use orq_circuit::{Bit, Graph};

use super::range_map::RangeMapPlan;
use crate::operators::relation::Relation;
use crate::operators::sort::{OwnerOrders, StoredKey};
use crate::physical::{JoinKey, LEFT, RIGHT, SideOrder};
use crate::value::{Column, Data};

/// Some rows of one side's key columns, of which the first is the most significant.
#[derive(Clone)]
pub struct KeyColumns {
    pub columns: Vec<Column>,
    pub rows: Range<usize>,
    pub stored: Option<StoredKey>,
}

impl KeyColumns {
    pub fn new(orders: OwnerOrders<'_>, columns: Vec<Column>, rows: usize) -> KeyColumns {
        KeyColumns { stored: orders.stored_key(&columns), columns, rows: 0..rows }
    }

    /// Both sides' columns, in the sequence that suits the larger side's owners. No order serves keys whose NULLs match.
    pub fn of_join(orders: OwnerOrders<'_>, relations: [&Relation; 2], keys: &[JoinKey]) -> Option<[KeyColumns; 2]> {
        let sides = [LEFT, RIGHT].map(|side| {
            let columns = keys.iter().map(|key| relations[side].columns[&key.columns[side]].clone()).collect();
            KeyColumns::new(orders, columns, relations[side].rows)
        });
        let has_nulls = |place: usize| sides.iter().any(|side| side.columns[place].null != Bit::ZERO);
        if keys.is_empty() || (0..keys.len()).any(|place| keys[place].nulls_match && has_nulls(place)) {
            return None;
        }
        let stored = sides.iter().filter_map(|side| side.stored.as_ref());
        let Some(larger) = stored.max_by_key(|key| key.rows.len()) else { return Some(sides) };
        let sequence = orders.sequence(larger);
        Some(sides.map(|side| side.in_sequence(&sequence)))
    }

    pub fn in_sequence(mut self, sequence: &[usize]) -> KeyColumns {
        self.columns = sequence.iter().map(|&index| self.columns[index].clone()).collect();
        if let Some(stored) = &mut self.stored {
            stored.places = sequence.iter().map(|&index| stored.places[index]).collect();
        }
        self
    }

    /// The same columns in the rows of some whole parts.
    pub fn within(&self, rows: Range<usize>) -> KeyColumns {
        let stored = self.stored.clone().map(|key| StoredKey { rows: rows.clone(), ..key });
        KeyColumns { columns: self.columns.clone(), rows, stored }
    }

    /// What the owners' orders give, whatever the other side is.
    pub fn order(&self, orders: OwnerOrders<'_>) -> SideOrder {
        SideOrder {
            sorted: self.stored.as_ref().and_then(|key| orders.sorted_side(key)),
            map: RangeMapPlan::of(orders, self).map(|plan| plan.facts()),
        }
    }

    /// The one column, if it is a number.
    pub fn number(&self) -> Option<&Column> {
        match &self.columns[..] {
            [column] if matches!(column.data, Data::Number(_)) => Some(column),
            _ => None,
        }
    }
}

/// What the owners' orders give to a join of these sides.
pub fn orders_of(orders: OwnerOrders<'_>, sides: Option<&[KeyColumns; 2]>) -> [SideOrder; 2] {
    let Some(sides) = sides else { return Default::default() };
    let mut known = sides.each_ref().map(|side| side.order(orders));
    let scales = sides.each_ref().map(|side| side.number().map(Column::scale));
    let has_sorted_side = known.iter().any(|side| side.sorted.is_some());
    let may_merge = has_sorted_side && orders.graph.tentatively(|| common_codes(orders.graph, sides)).is_some();
    for side in &mut known {
        side.map = side.map.filter(|_| scales[LEFT] == scales[RIGHT]);
        side.sorted = side.sorted.filter(|_| may_merge);
    }
    known
}

/// Gives each side a code for each column. The codes are equal where the values are, and rise with the column's own
/// planes whatever those hold, so that an owner's order stays sorted.
pub fn common_codes(graph: &Graph, sides: &[KeyColumns; 2]) -> Option<[Vec<Vec<Bit>>; 2]> {
    let mut codes = [Vec::new(), Vec::new()];
    for (left, right) in sides[LEFT].columns.iter().zip(&sides[RIGHT].columns) {
        let pair = match (&left.data, &right.data) {
            (Data::Number(a), Data::Number(b)) if a.scale == b.scale => {
                let ints = [a.int(graph), b.int(graph)];
                let offset = ints[0].offset().min(ints[1].offset());
                let spans = ints
                    .each_ref()
                    .map(|int| int.offset() - offset + (num_bigint::BigInt::from(1) << int.bits().len()) - 1u8);
                let width = spans[0].bits().max(spans[1].bits()) as usize;
                ints.each_ref().map(|int| int.word(graph, offset, width))
            }
            (Data::Text(a), Data::Text(b)) => [a, b].map(|text| text.padded(a.max_bytes().max(b.max_bytes())).key()),
            (Data::Coded(a, a_code), Data::Coded(b, b_code)) if a == b && a_code.len() == b_code.len() => {
                [a_code.clone(), b_code.clone()]
            }
            _ => return None,
        };
        for (codes, code) in codes.iter_mut().zip(pair) {
            codes.push(code);
        }
    }
    // A carry may add a plane to each column.
    let bits: usize = codes[LEFT].iter().map(|code| code.len().saturating_sub(1)).sum();
    (bits <= MAX_ORDER_BITS).then_some(codes)
}
