//! Gathers the facts of a join, has its algorithm chosen, and emits that.

use std::cell::OnceCell;

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::alignment::align;
use super::band::{BandWords, encode_band};
use super::carry::{Matcher, Wiring};
use super::key_columns::{KeyColumns, orders_of};
use super::keys::{EncodedKeys, JoinSide, encode_keys};
use super::lookup_table::LookupTable;
use super::neighbours::Neighbours;
use super::nested_loop::NestedLoop;
use super::parts_apart::{Alignments, is_aligned};
use super::range_map::RangeJoin;
use super::runs::KeyRuns;
use crate::operators::lowering::Lowering;
use crate::operators::relation::Relation;
use crate::operators::sort::Sorter;
use crate::physical::{Band, JoinAlgorithm, JoinFacts, JoinKey, KeyTraits, Method, Payload, RIGHT, choose_join};
use crate::rewrite::Rule;

impl Matcher {
    /// A matcher that carries from the right relation's valid rows to the left one's rows.
    pub fn between(
        cx: &mut Lowering<'_>,
        relations: [&Relation; 2],
        keys: &[JoinKey],
        band: Option<&Band>,
        payload: Payload,
    ) -> Result<Matcher, SqlError> {
        let mut encoded = encode_keys(cx.graph, relations, keys);
        let sender = &mut encoded.sides[RIGHT];
        sender.usable = cx.graph.and(relations[RIGHT].valid, sender.usable);
        let band_words = match band {
            Some(band) => Some(encode_band(&mut cx.evaluator, relations, band, &mut encoded.sides)?),
            None => None,
        };
        let columns = if band.is_none() { KeyColumns::of_join(cx.sorter.orders, relations, keys) } else { None };
        let algorithm = choose(cx, &encoded, columns.as_ref(), band, payload);
        emit(&mut cx.sorter, algorithm, encoded.sides, columns.as_ref(), band_words.as_ref(), payload)
    }

    /// A matcher for a receiver and a sender whose words the caller has made.
    pub fn on_words(
        cx: &mut Lowering<'_>,
        sides: [JoinSide; 2],
        columns: Option<&[KeyColumns; 2]>,
        payload: Payload,
    ) -> Result<Matcher, SqlError> {
        let encoded = EncodedKeys { sides, domain: usize::MAX };
        let algorithm = choose(cx, &encoded, columns, None, payload);
        emit(&mut cx.sorter, algorithm, encoded.sides, columns, None, payload)
    }
}

fn choose(
    cx: &Lowering<'_>,
    keys: &EncodedKeys,
    columns: Option<&[KeyColumns; 2]>,
    band: Option<&Band>,
    payload: Payload,
) -> JoinAlgorithm {
    let [receiver, sender] = &keys.sides;
    let aligned = OnceCell::new();
    let facts = JoinFacts {
        rows: [receiver.rows, sender.rows],
        key_bits: receiver.word.len(),
        key_domain: keys.domain,
        key_traits: KeyTraits {
            never_match: keys.sides.iter().any(|side| side.rows == 0 || side.usable == Bit::ZERO),
            is_empty: receiver.word.is_empty(),
            is_self_join: receiver.word == sender.word && receiver.rows == sender.rows,
            is_stored_unique: keys.sides.iter().all(|side| cx.scanner.is_stored_key(&side.word)),
            band_point: band.map(|band| band.point_side),
        },
        payload,
        orders: orders_of(cx.sorter.orders, columns),
        is_aligned: &|| *aligned.get_or_init(|| is_aligned(&cx.sorter, &keys.sides, columns)),
        // The order of the joins is fixed by now.
        sort_delay: 0.0,
    };
    choose_join(cx.optimizer, &facts)
}

fn emit(
    sorter: &mut Sorter<'_>,
    algorithm: JoinAlgorithm,
    mut sides: [JoinSide; 2],
    columns: Option<&[KeyColumns; 2]>,
    band: Option<&BandWords>,
    payload: Payload,
) -> Result<Matcher, SqlError> {
    let wiring = match algorithm {
        JoinAlgorithm::Empty => Wiring::Empty,
        JoinAlgorithm::Broadcast => Wiring::Broadcast,
        JoinAlgorithm::Runs => {
            sorter.rules.fire(Rule::SortReuse);
            Wiring::Runs(KeyRuns::new(sorter, &sides[RIGHT], columns)?)
        }
        JoinAlgorithm::LookupTable { entries, low_bits } => {
            sorter.rules.fire(Rule::LookupJoin);
            Wiring::Table(LookupTable::new(sorter.graph, &sides, entries, low_bits))
        }
        JoinAlgorithm::NestedLoop => {
            sorter.rules.fire(Rule::LookupJoin);
            Wiring::NestedLoop(NestedLoop::new(sorter.graph, &sides))
        }
        JoinAlgorithm::Neighbours => {
            sorter.rules.fire(Rule::UniqueJoin);
            Wiring::Neighbours(Neighbours::new(sorter, &mut sides)?)
        }
        JoinAlgorithm::Range => {
            sorter.rules.fire(Rule::RangeJoin);
            sorter.recorder.note(Method::Join(algorithm));
            let columns = columns.ok_or_else(|| SqlError::new("a join through a range has no columns"))?;
            Wiring::Range(RangeJoin::new(sorter, columns)?)
        }
        JoinAlgorithm::Alignment(_) => Wiring::Alignments(Alignments::new(sorter, &sides, columns, payload)?),
        JoinAlgorithm::BandAlignment(sweep) => Wiring::Alignment(align(sorter, &sides, None, sweep, band)?),
    };
    // An algorithm that is listed before its sort has noted itself already.
    sorter.recorder.note(Method::Join(algorithm));
    let [receiver, sender] = sides;
    Ok(Matcher { wiring, receiver, sender })
}
