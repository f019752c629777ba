//! Evaluates gates on one row of plain inputs.

use std::cell::RefCell;

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Input, InputVector, Int, Op, Text, Vector};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct Bench {
    pub graph: Graph,
    inputs: RefCell<Vec<bool>>,
    values: RefCell<Vec<bool>>,
}

impl Bench {
    pub fn new(shallow: bool) -> Bench {
        let graph = Graph::new(if shallow { usize::MAX } else { 0 }, 1);
        Bench { graph, inputs: RefCell::default(), values: RefCell::default() }
    }

    /// A bit whose value the builder cannot see.
    pub fn bit(&self, value: bool) -> Bit {
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(value);
        self.graph
            .input_bit(Input { table: 0, part: InputVector::Plane { column: 0, bit: inputs.len() as u32 - 1 } }, 1)
    }

    pub fn int(&self, value: impl Into<BigInt>, low: impl Into<BigInt>, high: impl Into<BigInt>) -> Int {
        let value = value.into();
        let low = low.into();
        let high = high.into();
        assert!(low <= value && value <= high);
        let code = value - &low;
        let bits = (0..(&high - &low).bits()).map(|index| self.bit(code.bit(index))).collect();
        Int::new(low.clone(), bits).within(&low, &high)
    }

    /// A text that the builder cannot see, with room for `spare` more bytes.
    pub fn text(&self, value: &str, spare: usize) -> Text {
        let bytes = value.bytes().chain(std::iter::repeat_n(0, spare));
        let planes = bytes.flat_map(|byte| (0..8).map(move |bit| self.bit(byte >> bit & 1 == 1)));
        Text::from_planes(&planes.collect::<Vec<Bit>>())
    }

    /// The text's value, which must be valid UTF-8 with only zeros after it.
    pub fn read_text(&self, text: &Text) -> String {
        let byte = |bits: &[Bit]| bits.iter().rfold(0, |high, &bit| high << 1 | u8::from(self.read_bit(bit)));
        let padded = String::from_utf8(text.planes().chunks(8).map(byte).collect()).unwrap();
        let value = padded.trim_end_matches('\0');
        assert!(!value.contains('\0'), "{padded:?} goes on after its end");
        value.to_owned()
    }

    /// The AND gates that `outputs` need, and the longest chain of them.
    pub fn cost(&self, outputs: &[Bit]) -> (usize, usize) {
        let nodes = self.graph.nodes();
        let mut depths = vec![None; nodes.count()];
        for bit in outputs.iter() {
            depths[bit.id().index()] = Some(0);
        }
        let mut gates = 0;
        for id in nodes.ids().rev() {
            let Some(depth) = depths[id.index()] else { continue };
            let own = usize::from(nodes.get(id).op == Op::And);
            gates += own;
            for arg in nodes.get(id).args.iter() {
                depths[arg.index()] = depths[arg.index()].max(Some(depth + own));
            }
        }
        (gates, depths.into_iter().flatten().max().unwrap_or(0))
    }

    pub fn read_bit(&self, bit: Bit) -> bool {
        let nodes = self.graph.nodes();
        let mut values = self.values.borrow_mut();
        for id in nodes.ids().skip(values.len()) {
            let node = nodes.get(id);
            let arg = |index: usize| values[node.args[index].index()];
            let value = match node.op {
                Op::Constant(value) => value,
                Op::Input(Input { part: InputVector::Plane { bit, .. }, .. }) => self.inputs.borrow()[bit as usize],
                Op::Not => !arg(0),
                Op::Xor => arg(0) ^ arg(1),
                Op::And => (0..node.args.len()).step_by(2).fold(false, |sum, at| sum ^ (arg(at) & arg(at + 1))),
                other => panic!("{other:?} is no gate"),
            };
            values.push(value);
        }
        values[bit.id().index()]
    }

    /// The number's value, which must lie in the range that it claims.
    pub fn read(&self, int: &Int) -> BigInt {
        let weight = |(index, &bit): (usize, &Bit)| BigInt::from(self.read_bit(bit)) << index;
        let value = int.offset() + int.bits().iter().enumerate().map(weight).sum::<BigInt>();
        assert!(int.low() <= &value && &value <= int.high(), "{value} is outside {}..={}", int.low(), int.high());
        value
    }
}
