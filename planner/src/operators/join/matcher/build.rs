//! Gathers the facts of a join, has its algorithm chosen, and emits that.

use orq_catalog::SqlError;
use orq_circuit::Bit;

use super::alignment::{align, is_aligned};
use super::band::{BandWords, encode_band};
use super::carry::{Matcher, Wiring};
use super::keys::{EncodedKeys, JoinSide, encode_keys};
use super::lookup_table::LookupTable;
use super::neighbours::Neighbours;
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
        let algorithm = choose(cx, &encoded, band, payload);
        emit(&mut cx.sorter, algorithm, encoded.sides, band_words.as_ref())
    }

    /// A matcher for a receiver and a sender whose words the caller has made.
    pub fn on_words(cx: &mut Lowering<'_>, sides: [JoinSide; 2], payload: Payload) -> Result<Matcher, SqlError> {
        let encoded = EncodedKeys { sides, domain: usize::MAX };
        let algorithm = choose(cx, &encoded, None, payload);
        emit(&mut cx.sorter, algorithm, encoded.sides, None)
    }
}

fn choose(cx: &Lowering<'_>, keys: &EncodedKeys, band: Option<&Band>, payload: Payload) -> JoinAlgorithm {
    let [receiver, sender] = &keys.sides;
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
        is_aligned: &|| is_aligned(&cx.sorter, &keys.sides),
        // The order of the joins is fixed by now.
        sort_delay: 0.0,
    };
    choose_join(cx.optimizer, &facts)
}

fn emit(
    sorter: &mut Sorter<'_>,
    algorithm: JoinAlgorithm,
    mut sides: [JoinSide; 2],
    band: Option<&BandWords>,
) -> Result<Matcher, SqlError> {
    let wiring = match algorithm {
        JoinAlgorithm::Empty => Wiring::Empty,
        JoinAlgorithm::Broadcast => Wiring::Broadcast,
        JoinAlgorithm::Runs => {
            sorter.rules.fire(Rule::SortReuse);
            Wiring::Runs(KeyRuns::new(sorter, &sides[RIGHT])?)
        }
        JoinAlgorithm::LookupTable { entries, low_bits } => {
            sorter.rules.fire(Rule::LookupJoin);
            Wiring::Table(LookupTable::new(sorter.graph, &sides, entries, low_bits))
        }
        JoinAlgorithm::Neighbours => {
            sorter.rules.fire(Rule::UniqueJoin);
            Wiring::Neighbours(Neighbours::new(sorter, &mut sides)?)
        }
        JoinAlgorithm::Alignment(sweep) | JoinAlgorithm::BandAlignment(sweep) => {
            Wiring::Alignment(align(sorter, &sides, sweep, band)?)
        }
    };
    // An algorithm that is listed before its sort has noted itself already.
    sorter.recorder.note(Method::Join(algorithm));
    let [receiver, sender] = sides;
    Ok(Matcher { wiring, receiver, sender })
}
