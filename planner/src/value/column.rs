//! One column of secret values.

use std::collections::BTreeSet;
use std::rc::Rc;

use num_bigint::BigInt;
use orq_circuit::{Bit, Graph, Int, Num, Permutation, Text, Vector};
use orq_cost::{Keep, Pattern, Route, bits_for};
use orq_meter::spend;

use super::number::Number;
use super::origin::Origin;
use crate::logical::{Constant, power_of_ten};

/// A secret dictionary: the sorted texts of a small table.
#[derive(Debug)]
pub struct Ranks {
    pub texts: Text,
    pub rows: usize,
}

/// How a column's values are represented.
#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "most columns are numbers, so a box would only add allocations")]
pub enum Data {
    /// There is no value at all: every row that matters is NULL.
    Absent,
    Boolean(Bit),
    Number(Number),
    Text(Text),
    /// A place in a public, sorted list of numbers of one scale, or of texts.
    Coded(Rc<[Constant]>, Vec<Bit>),
    /// The first place of a text in a secret, sorted list.
    Ranked(Rc<Ranks>, Vec<Bit>),
}

impl Data {
    /// Returns the number that has `units` with `scale` digits after the point.
    pub(super) fn scaled(units: Int, scale: u32) -> Data {
        Data::Number(Number::from_int(units, scale))
    }
}

/// A secret column. Where a row is NULL or invalid, `data` may hold anything.
#[derive(Clone, Debug)]
pub struct Column {
    pub data: Data,
    pub null: Bit,
    /// A bound on its distinct values that its type does not show.
    pub distinct: usize,
    /// Whoever changes the values must drop this.
    pub origin: Option<Origin>,
}

/// A way to move rows that works on planes and on numbers.
#[derive(Clone, Copy, Debug)]
pub enum Movement {
    Take(Pattern),
    Route(Permutation, Route, Keep),
}

impl Movement {
    pub fn apply<V: Vector>(self, graph: &Graph, vector: V) -> V {
        match self {
            Movement::Take(pattern) => graph.take(vector, pattern),
            Movement::Route(permutation, route, keep) => graph.route(permutation, route, keep, vector),
        }
    }
}

fn units_at(constant: &Constant, scale: u32) -> BigInt {
    match constant {
        Constant::Number(units, own) => units * power_of_ten(scale - own),
        _ => BigInt::ZERO,
    }
}

/// Returns the constants with all numbers at one scale, so that they sort by value.
pub(super) fn at_one_scale<'a>(constants: impl Iterator<Item = &'a Constant> + Clone) -> Vec<Constant> {
    // Its callers go on to sort them.
    spend(constants.clone().map(|constant| 8 * constant.copying_steps()).sum());
    let scale = constants.clone().map(scale_of).max().unwrap_or(0);
    let rescaled = |constant: &Constant| match constant {
        Constant::Number(..) => Constant::Number(units_at(constant, scale), scale),
        _ => constant.clone(),
    };
    constants.map(rescaled).collect()
}

fn scale_of(constant: &Constant) -> u32 {
    if let Constant::Number(_, scale) = constant { *scale } else { 0 }
}

impl Column {
    pub const NULL: Column = Column { data: Data::Absent, null: Bit::ONE, distinct: usize::MAX, origin: None };

    pub fn new(data: Data, null: Bit) -> Column {
        if null == Bit::ONE { Column::NULL } else { Column { data, null, distinct: usize::MAX, origin: None } }
    }

    pub fn boolean(value: Bit) -> Column {
        Column::new(Data::Boolean(value), Bit::ZERO)
    }

    pub fn constant(graph: &Graph, constant: &Constant) -> Column {
        let data = match constant {
            Constant::Null => return Column::NULL,
            Constant::Boolean(value) => Data::Boolean(Bit::constant(*value)),
            Constant::Number(units, scale) => Data::Number(Number::constant(graph, units.clone(), *scale)),
            Constant::Text(_) => Data::Coded(Rc::new([constant.clone()]), Vec::new()),
        };
        Column::new(data, Bit::ZERO)
    }

    /// Returns the column that is `constants[i]` in case `i`. `plane` makes a plane from its value in each case.
    pub fn by_case(constants: &[Constant], plane: &dyn Fn(&[bool]) -> Bit) -> Column {
        let constants = at_one_scale(constants.iter());
        let plane_where = |test: &dyn Fn(&Constant) -> bool| plane(&constants.iter().map(test).collect::<Vec<_>>());
        let values: BTreeSet<&Constant> = constants.iter().filter(|entry| **entry != Constant::Null).collect();
        let dictionary: Rc<[Constant]> = values.into_iter().cloned().collect();
        let data = match dictionary.first() {
            None => return Column::NULL,
            Some(Constant::Boolean(_)) => Data::Boolean(plane_where(&|entry| *entry == Constant::Boolean(true))),
            Some(_) => {
                let positions: Vec<usize> =
                    constants.iter().map(|entry| dictionary.binary_search(entry).unwrap_or(0)).collect();
                let code =
                    |bit: u32| plane(&positions.iter().map(|position| position >> bit & 1 == 1).collect::<Vec<_>>());
                Data::Coded(dictionary.clone(), (0..bits_for(dictionary.len())).map(code).collect())
            }
        };
        Column::new(data, plane_where(&|entry| *entry == Constant::Null))
    }

    pub fn as_constant(&self) -> Option<Constant> {
        if self.null.as_constant()? {
            return Some(Constant::Null);
        }
        Some(match &self.data {
            Data::Absent => Constant::Null,
            Data::Boolean(bit) => Constant::Boolean(bit.as_constant()?),
            Data::Number(number) => Constant::Number(number.as_constant()?.clone(), number.scale),
            Data::Text(text) => Constant::Text(text.as_constant()?),
            Data::Coded(dictionary, code) => {
                dictionary.get(usize::try_from(Int::unsigned(code.clone()).as_constant()?).ok()?)?.clone()
            }
            Data::Ranked(..) => return None,
        })
    }

    /// Returns the value that all valid rows have, if its range or its list allows just one.
    pub fn only_value(&self) -> Option<Constant> {
        match &self.data {
            Data::Number(number) if self.null == Bit::ZERO && number.low == number.high => {
                Some(Constant::Number(number.low.clone(), number.scale))
            }
            _ => self.as_constant(),
        }
    }

    /// Returns the column with NULL also where `null` is set.
    pub fn or_null(&self, graph: &Graph, null: Bit) -> Column {
        let column = Column::new(self.data.clone(), graph.or(self.null, null));
        let keeps_nulls = column.null == self.null;
        let mut origin = self.origin.clone().filter(|_| column.null != Bit::ONE);
        if let Some(origin) = &mut origin {
            origin.keeps_nulls &= keeps_nulls;
        }
        Column { distinct: self.distinct, origin, ..column }
    }

    /// Whether the two are the same planes with the same meaning.
    pub(super) fn is_same_as(&self, graph: &Graph, other: &Column) -> bool {
        let has_same_data = match (&self.data, &other.data) {
            (Data::Text(a), Data::Text(b)) => a == b,
            (Data::Number(a), Data::Number(b)) => {
                a.scale == b.scale && a.has_int() && b.has_int() && a.int(graph) == b.int(graph)
            }
            _ => false,
        };
        has_same_data && self.null == other.null
    }

    pub fn is_true(&self, graph: &Graph) -> Bit {
        if let Data::Boolean(value) = self.data { graph.and_not(value, self.null) } else { Bit::ZERO }
    }

    pub fn is_false(&self, graph: &Graph) -> Bit {
        if let Data::Boolean(value) = self.data { graph.and_not(graph.not(value), self.null) } else { Bit::ZERO }
    }

    /// Where a coded column equals a constant, found from its code alone. There is no answer for other data, or for
    /// a number of another scale.
    pub(super) fn has_entry(&self, graph: &Graph, wanted: &Column) -> Option<Bit> {
        let Data::Coded(dictionary, code) = &self.data else { return None };
        let wanted = wanted.as_constant()?;
        match (dictionary.first()?, &wanted) {
            (Constant::Text(_), Constant::Text(_)) => {}
            (Constant::Number(_, ours), Constant::Number(_, theirs)) if ours == theirs => {}
            _ => return None,
        }
        let Ok(position) = dictionary.binary_search(&wanted) else { return Some(Bit::ZERO) };
        Some(graph.equal_words(code, &Graph::constant_word(&position.into(), bits_for(dictionary.len()) as usize)))
    }

    /// Returns the data with its codes looked up.
    pub fn decoded(&self, graph: &Graph) -> Data {
        match &self.data {
            Data::Coded(dictionary, code) => decode_public(graph, dictionary, code),
            Data::Ranked(ranks, code) => decode_secret(graph, ranks, code),
            other => other.clone(),
        }
    }

    pub fn number(&self, graph: &Graph) -> Number {
        match self.decoded(graph) {
            Data::Number(number) => number,
            _ => Number::constant(graph, BigInt::ZERO, 0),
        }
    }

    pub fn text(&self, graph: &Graph) -> Text {
        if let Data::Text(text) = self.decoded(graph) { text } else { Text::constant("") }
    }

    pub fn scale(&self) -> u32 {
        match &self.data {
            Data::Number(number) => number.scale,
            Data::Coded(dictionary, _) => dictionary.first().map_or(0, scale_of),
            _ => 0,
        }
    }

    /// Returns an unsigned word, lowest plane first, in the order of the values.
    pub fn word(&self, graph: &Graph) -> Vec<Bit> {
        match &self.data {
            Data::Absent => Vec::new(),
            Data::Boolean(bit) => vec![*bit],
            Data::Number(number) => number.int(graph).bits().to_vec(),
            Data::Text(text) => text.key(),
            Data::Coded(_, code) | Data::Ranked(_, code) => code.clone(),
        }
    }

    /// Returns a column like this one, from a [`word`](Column::word) whose rows have moved.
    pub fn with_word(&self, graph: &Graph, word: Vec<Bit>, null: Bit) -> Column {
        let data = match &self.data {
            Data::Absent => return Column::NULL,
            Data::Boolean(_) => Data::Boolean(word[0]),
            Data::Number(number) => Data::Number(Number::from_int(number.int(graph).with_bits(word), number.scale)),
            Data::Text(_) => Data::Text(Text::from_planes(&word.rchunks(8).flatten().copied().collect::<Vec<_>>())),
            Data::Coded(dictionary, _) => Data::Coded(dictionary.clone(), word),
            Data::Ranked(ranks, _) => Data::Ranked(ranks.clone(), word),
        };
        Column { distinct: self.distinct, ..Column::new(data, null) }
    }

    /// Returns a word that is equal exactly where the values are, with NULL as one more value, first or last.
    pub fn key(&self, graph: &Graph, descending: bool, nulls_first: bool) -> Vec<Bit> {
        let word = self.word(graph).into_iter().filter(|bit| bit.as_constant().is_none());
        let word = word.map(|bit| graph.not_if(graph.and_not(bit, self.null), descending));
        word.chain([graph.not_if(self.null, nulls_first)]).filter(|bit| bit.as_constant().is_none()).collect()
    }

    /// Returns the steps of planning that it takes to copy it, or to read through its list.
    pub fn copying_steps(&self) -> usize {
        let entries = if let Data::Coded(dictionary, _) = &self.data { dictionary.len() } else { 0 };
        20 + self.width() / 8 + entries / 4
    }

    /// Estimates how many planes it takes to move the column.
    pub fn width(&self) -> usize {
        let data = match &self.data {
            Data::Absent => 0,
            Data::Boolean(_) => 1,
            Data::Number(number) => number.width(),
            Data::Text(text) => 8 * text.max_bytes(),
            Data::Coded(_, code) | Data::Ranked(_, code) => code.len(),
        };
        data + usize::from(self.null.as_constant().is_none())
    }

    /// How many values other than NULL its representation allows.
    pub fn domain(&self) -> usize {
        match &self.data {
            Data::Absent => 0,
            Data::Boolean(_) => 2,
            Data::Number(number) => usize::try_from(&number.high - &number.low + 1).unwrap_or(usize::MAX),
            Data::Text(_) => usize::MAX,
            Data::Coded(dictionary, _) => dictionary.len(),
            Data::Ranked(ranks, _) => ranks.rows,
        }
    }

    /// How many groups it can make.
    pub fn groups(&self) -> usize {
        self.domain().min(self.distinct).saturating_add(usize::from(self.null != Bit::ZERO))
    }

    /// Returns the column after its rows have moved, to more rows if `grows`. Without `numbers`, only planes can move.
    pub fn mapped(
        &self,
        graph: &Graph,
        grows: bool,
        bits: &dyn Fn(Bit) -> Bit,
        numbers: Option<&dyn Fn(Num) -> Num>,
    ) -> Column {
        spend(self.copying_steps());
        let bits = |bit: Bit| if bit.as_constant().is_some() { bit } else { bits(bit) };
        let null = bits(self.null);
        match &self.data {
            Data::Number(number) => {
                let data = Data::Number(number.moved(graph, grows, &bits, numbers));
                Column { distinct: self.distinct, ..Column::new(data, null) }
            }
            _ => self.with_word(graph, self.word(graph).into_iter().map(bits).collect(), null),
        }
    }

    pub fn moved(&self, graph: &Graph, movement: Movement) -> Column {
        let grows = matches!(movement, Movement::Take(Pattern::Repeat { .. } | Pattern::Tile { .. }));
        let moved =
            self.mapped(graph, grows, &|bit| movement.apply(graph, bit), Some(&|num| movement.apply(graph, num)));
        let origin = self.origin.as_ref().map(|origin| origin.then(move |graph, bit| movement.apply(graph, bit)));
        Column { origin, ..moved }
    }
}

/// Looks each row's code up in a public dictionary.
fn decode_public(graph: &Graph, dictionary: &[Constant], code: &[Bit]) -> Data {
    // A run of consecutive numbers, such as a series, is its own code.
    if let [Constant::Number(low, scale), .., Constant::Number(high, _)] = dictionary
        && high - low == BigInt::from(dictionary.len() - 1)
    {
        return Data::scaled(Int::new(low.clone(), code.to_vec()).within(low, high), *scale);
    }
    let selectors = graph.one_hot(code, dictionary.len());
    let plane_where = |test: &dyn Fn(&Constant) -> bool| {
        spend(2 + dictionary.len());
        let chosen = selectors.iter().zip(dictionary).filter(|(_, entry)| test(entry));
        if dictionary.iter().all(test) { Bit::ONE } else { graph.parity(chosen.map(|(&bit, _)| bit)) }
    };
    let mut planes = Vec::new();
    if let Some(Constant::Number(low, scale)) = dictionary.first()
        && let Some(Constant::Number(high, _)) = dictionary.last()
    {
        for bit in 0..(high - low).bits() {
            planes.push(plane_where(&|entry| (units_at(entry, *scale) - low).bit(bit)));
        }
        return Data::scaled(Int::new(low.clone(), planes).within(low, high), *scale);
    }
    let longest = dictionary.iter().map(|entry| bytes_of(entry).len()).max().unwrap_or(0);
    for bit in 0..8 * longest {
        planes.push(plane_where(&|entry| bytes_of(entry).get(bit / 8).is_some_and(|byte| byte >> (bit % 8) & 1 == 1)));
    }
    Data::Text(Text::from_planes(&planes))
}

/// Looks each row's rank up in a secret dictionary.
fn decode_secret(graph: &Graph, ranks: &Ranks, code: &[Bit]) -> Data {
    let selectors = graph.one_hot(code, ranks.rows);
    let rows = graph.rows_of(code).unwrap_or(0);
    let look_up =
        |plane: Bit| if plane.as_constant().is_some() { plane } else { graph.lookup(&selectors, plane, rows) };
    let planes: Vec<Bit> = ranks.texts.planes().into_iter().map(look_up).collect();
    Data::Text(Text::from_planes(&planes))
}

fn bytes_of(entry: &Constant) -> &[u8] {
    if let Constant::Text(text) = entry { text.as_bytes() } else { &[] }
}
