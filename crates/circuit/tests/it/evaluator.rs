//! Evaluates gates in plaintext, on one row of inputs that the builder takes for secrets.

use std::cell::RefCell;

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Input, InputVector, Int, Op, Text, Vector};
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub struct Evaluator {
    pub graph: Graph,
    inputs: RefCell<Vec<bool>>,
    values: RefCell<Vec<bool>>,
}

impl Evaluator {
    pub fn new(shallow: bool) -> Evaluator {
        let graph = Graph::new(if shallow { usize::MAX } else { 0 }, 1);
        Evaluator { graph, inputs: RefCell::default(), values: RefCell::default() }
    }

    /// Makes a bit whose value the builder cannot see.
    pub fn bit(&self, value: bool) -> Bit {
        let mut inputs = self.inputs.borrow_mut();
        inputs.push(value);
        let part = InputVector::Plane { column: 0, bit: inputs.len() as u32 - 1 };
        self.graph.input_bit(Input { table: 0, part }, 1)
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

    /// Makes a text that the builder cannot see, with room for `spare` more bytes.
    pub fn text(&self, value: &str, spare: usize) -> Text {
        let bytes = value.bytes().chain(std::iter::repeat_n(0, spare));
        let planes = bytes.flat_map(|byte| (0..8).map(move |bit| self.bit(byte >> bit & 1 == 1)));
        Text::from_planes(&planes.collect::<Vec<Bit>>())
    }

    /// Returns the text's value, which must be valid UTF-8 with only zeros after it.
    pub fn read_text(&self, text: &Text) -> String {
        let byte = |bits: &[Bit]| bits.iter().rfold(0, |high, &bit| high << 1 | u8::from(self.read_bit(bit)));
        let padded = String::from_utf8(text.planes().chunks(8).map(byte).collect()).unwrap();
        let value = padded.trim_end_matches('\0');
        assert!(!value.contains('\0'), "{padded:?} goes on after its end");
        value.to_owned()
    }

    /// Counts the AND gates that `outputs` need.
    pub fn and_gates(&self, outputs: &[Bit]) -> usize {
        let nodes = self.graph.nodes();
        let mut is_needed = vec![false; nodes.count()];
        for bit in outputs {
            is_needed[bit.id().index()] = true;
        }
        let mut gates = 0;
        for id in nodes.ids().rev() {
            if !is_needed[id.index()] {
                continue;
            }
            let node = nodes.get(id);
            gates += usize::from(node.op == Op::And);
            for arg in node.args {
                is_needed[arg.index()] = true;
            }
        }
        gates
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

    /// Returns the number's value, which must lie in the range that it claims.
    pub fn read(&self, int: &Int) -> BigInt {
        let mut value = int.offset().clone();
        for (index, &bit) in int.bits().iter().enumerate() {
            value += BigInt::from(self.read_bit(bit)) << index;
        }
        assert!(int.low() <= &value && &value <= int.high(), "{value} is outside {}..={}", int.low(), int.high());
        value
    }
}
