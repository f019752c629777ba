//! Tables that one stage of a query makes and a later one reads: how they are spelled in planes, and what stays known
//! of them.

use num_bigint::BigInt;
use orq_catalog::{Encoding, SqlError, SqlType, Table};
use orq_circuit::Bit;
use orq_cost::{Keep, Route, Ties};

use super::deliver::Delivery;
use super::dependencies::Dependencies;
use super::partial::Partial;
use super::relation::Relation;
use super::{Lowering, Result};
use crate::logical::{Aggregate, ColumnId, ColumnSet, Constant, Expr, Func, Names, Plan, Rounding, columns_of};
use crate::value::{self, Column, Data, Movement, Number, Range};

/// A derived table. Its first column says which rows are valid.
#[derive(Clone, Debug)]
pub struct Derived {
    pub definition: Table,
    /// At most this many rows are valid.
    pub bound: usize,
    pub all_valid: bool,
    /// Whether owners share it, and so can send its numbers in a ring too.
    pub from_owners: bool,
    facts: Option<Dependencies>,
    /// For each column after the first.
    traits: Vec<Traits>,
}

#[derive(Clone, Debug)]
struct Traits {
    id: ColumnId,
    is_absent: bool,
    /// It holds the running totals of the values.
    is_running: bool,
    distinct: usize,
    terms: Option<Range>,
    total: Option<Range>,
}

impl Derived {
    /// For the parts of several owners that each aggregated alone: a key of one part is no key of all.
    pub fn forget_keys(&mut self) {
        self.facts = None;
    }

    /// Whether every column has a type, which one that is always NULL has not.
    pub fn is_typed(&self) -> bool {
        self.traits.iter().all(|traits| !traits.is_absent)
    }

    /// Whether no two valid rows agree in `keys`, where none of those is NULL.
    pub fn is_unique(&self, keys: &[ColumnId]) -> bool {
        let is_key = |facts: &Dependencies| facts.closure(keys, &|id| keys.contains(&id)).contains(&facts.row);
        self.bound <= 1 || self.facts.as_ref().is_some_and(is_key)
    }

    /// The pairs of rows of two tables that agree in their `keys`.
    pub fn joined([left, right]: [&Derived; 2], keys: [&[ColumnId]; 2], names: &mut Names) -> Derived {
        let mut all = Derived { all_valid: false, bound: left.bound.saturating_mul(right.bound), ..left.clone() };
        all.definition.columns.extend_from_slice(&right.definition.columns[1..]);
        all.traits.extend_from_slice(&right.traits);
        // A row may now be there several times.
        for traits in all.traits.iter_mut() {
            traits.total = None;
        }
        let mut facts = Dependencies::new(names.fresh("row"));
        for side in [left, right].iter().filter_map(|side| side.facts.as_ref()) {
            facts.absorb(side);
        }
        for (&a, &b) in keys[0].iter().zip(keys[1]) {
            facts.add_equal(a, b);
        }
        if let (Some(left), Some(right)) = (&left.facts, &right.facts) {
            facts.add_key(vec![left.row, right.row], Vec::new());
        }
        Derived { facts: Some(facts), ..all }
    }
}

pub(super) fn stored(name: String, column: &Column, graph: &orq_circuit::Graph) -> Result<orq_catalog::Column> {
    let units = |units: &BigInt| {
        i128::try_from(units).map_err(|_| SqlError::limit(format!("{name} is too wide to pass between stages")))
    };
    let numeric = SqlType::Numeric { scale: column.scale() };
    let (ty, encoding) = match &column.data {
        Data::Absent | Data::Boolean(_) => (SqlType::Boolean, Encoding::Range { low: 0, high: 1 }),
        Data::Number(number) => (numeric, Encoding::Range { low: units(&number.low)?, high: units(&number.high)? }),
        Data::Coded(entries, _) => {
            let mut numbers = Vec::new();
            let mut texts = Vec::new();
            for entry in entries.iter() {
                match entry {
                    Constant::Number(own, _) => numbers.push(units(own)?),
                    Constant::Text(text) => texts.push(text.clone()),
                    Constant::Null | Constant::Boolean(_) => {}
                }
            }
            match texts.iter().map(String::len).max() {
                Some(bytes) => (SqlType::Text { max_bytes: bytes as u32 }, Encoding::Texts(texts)),
                None => (numeric, Encoding::Numbers(numbers)),
            }
        }
        Data::Text(_) | Data::Ranked(..) => {
            let max_bytes = column.text(graph).max_bytes() as u32;
            (SqlType::Text { max_bytes }, Encoding::Text { max_bytes })
        }
    };
    Ok(orq_catalog::Column { name, ty, nullable: column.null != Bit::ZERO, encoding })
}

impl Lowering<'_> {
    /// The names, with those that lowering has made.
    pub fn take_names(&mut self) -> Names {
        std::mem::take(&mut self.names)
    }

    /// The stable sorts of all rows so far.
    pub fn full_sorts(&self) -> Vec<super::order::FullSort> {
        self.sorts.clone()
    }

    /// The rows of a table of the schema, or of a derived one.
    pub(super) fn scan_any(&mut self, table: usize, columns: &[(ColumnId, usize)]) -> Relation {
        let graph = self.graph;
        let mut relation = self.scan(table, columns);
        let first_derived = self.schema.tables.len() - self.derived.len();
        let Some(derived) = table.checked_sub(first_derived).map(|index| &self.derived[index]) else { return relation };
        if !derived.all_valid {
            relation.valid = self.stored_column(table, 0).is_true(graph);
        }
        relation.facts = derived.facts.clone().unwrap_or(relation.facts);
        for &(id, place) in columns {
            let traits = &derived.traits[place - 1];
            let mut column = relation.columns[&id].clone();
            if let Data::Number(number) = &mut column.data {
                if !derived.from_owners {
                    *number = Number::from_int(number.int(graph), number.scale);
                }
                if traits.is_running {
                    let totals = number.num(graph);
                    let own = graph.subtract(totals, graph.delay(totals, 1, relation.rows));
                    *number = Number::from_num(graph, own, number.range(), number.scale);
                }
                number.terms = traits.terms.clone();
                number.total = traits.total.clone();
            }
            column.distinct = column.distinct.min(traits.distinct);
            relation.add(id, if traits.is_absent { Column::NULL } else { column });
        }
        relation
    }

    fn rows_for(&mut self, plan: Plan, columns: &ColumnSet) -> Result<Relation> {
        self.largest_table = self.context.tables.iter().map(|table| table.rows).max().unwrap_or(0);
        self.lower(plan, columns)
    }

    fn describe_table(&self, relation: &Relation, columns: &[ColumnId]) -> Result<Derived> {
        if !self.faults.is_empty() {
            return Err(SqlError::new(
                "a step that may fail cannot end a stage, since only the analyst may see a fault",
            ));
        }
        let valid = stored("valid".to_owned(), &Column::boolean(relation.valid), self.graph)?;
        let (keys, checks, foreign_keys, inserters) = Default::default();
        let mut definition = Table { name: String::new(), columns: vec![valid], keys, checks, foreign_keys, inserters };
        let mut traits = Vec::new();
        for &id in columns {
            let column = &relation.columns[&id];
            definition.columns.push(stored(self.names.describe(&id.into()), column, self.graph)?);
            let (terms, total) = match &column.data {
                Data::Number(number) => (number.terms.clone(), number.total.clone()),
                _ => (None, None),
            };
            let is_absent = matches!(column.data, Data::Absent);
            traits.push(Traits { id, is_absent, is_running: false, distinct: column.distinct, terms, total });
        }
        let bound = if relation.valid == Bit::ZERO { 0 } else { relation.bound.min(relation.rows) };
        let all_valid = relation.valid == Bit::ONE;
        let facts = Some(relation.facts.clone());
        Ok(Derived { definition, bound, all_valid, from_owners: true, facts, traits })
    }

    /// The codes of a column's valid rows, which must all lie in the encoding.
    fn codes(&self, column: &Column, target: &orq_catalog::Column) -> Result<Vec<Bit>> {
        let graph = self.graph;
        let width = target.encoding.width();
        let scale = target.ty.scale();
        let entries: Vec<Constant> = match &target.encoding {
            _ if target.ty == SqlType::Boolean => return Ok(vec![column.is_true(graph)]),
            Encoding::Range { low, .. } => {
                let number = column.number(graph).round(graph, scale as i32, Rounding::Nearest);
                return Ok(number.int_at(graph, scale).word(graph, &BigInt::from(*low), width));
            }
            Encoding::Text { .. } => return Ok(column.text(graph).planes()),
            Encoding::Numbers(list) => list.iter().map(|&units| Constant::Number(units.into(), scale)).collect(),
            Encoding::Texts(list) => list.iter().cloned().map(Constant::Text).collect(),
        };
        if let Data::Coded(own, code) = &column.data
            && own[..] == entries[..]
        {
            return Ok(code.clone());
        }
        let is = |entry| value::apply(graph, Func::Equal, &[column.clone(), Column::constant(graph, entry)]);
        let tests: Vec<Bit> = entries.iter().map(|entry| Ok(is(entry)?.is_true(graph))).collect::<Result<_>>()?;
        let plane =
            |bit| graph.parity(tests.iter().enumerate().filter(|(code, _)| code >> bit & 1 == 1).map(|it| *it.1));
        Ok((0..width).map(plane).collect())
    }

    /// The valid bit, then for each column its NULLs and its codes.
    fn spell(&self, relation: &Relation, derived: &Derived) -> Result<Delivery> {
        let mut planes = vec![relation.valid];
        for (traits, target) in derived.traits.iter().zip(&derived.definition.columns[1..]) {
            let column = &relation.columns[&traits.id];
            let mut codes = self.codes(column, target)?;
            codes.resize(target.encoding.width(), Bit::ZERO);
            planes.push(column.null);
            planes.extend(codes);
        }
        Ok(Delivery { planes: planes.into_iter().map(|bit| (bit, relation.rows)).collect(), ..Delivery::default() })
    }

    /// The table that holds these columns of the plan's rows.
    pub fn derive(&mut self, plan: Plan, columns: &[ColumnId]) -> Result<Derived> {
        let relation = self.rows_for(plan, &columns.iter().copied().collect())?;
        self.describe_table(&relation, columns)
    }

    /// An owner's rows of a derived table, each in its place. Also gives a public bound on the valid ones.
    pub fn own_rows(&mut self, plan: Plan, derived: &Derived) -> Result<(Delivery, Derived)> {
        let relation = self.rows_for(plan, &derived.traits.iter().map(|traits| traits.id).collect())?;
        Ok((self.spell(&relation, derived)?, self.describe_table(&relation, &[])?))
    }

    /// The plan's rows under a fresh shuffle, where their valid bits tell nothing but their count.
    pub fn shuffled_rows(&mut self, plan: Plan, columns: &[ColumnId]) -> Result<(Delivery, Derived)> {
        let input = self.rows_for(plan, &columns.iter().copied().collect())?;
        self.kept("Trim", input.operator, columns, &ColumnSet::new(), |this| {
            let order = this.sort(&[], input.rows, input.rows, Ties::Random)?;
            Ok(input.moved(this.graph, Movement::Route(order, Route::Forward, Keep::all(input.rows)), input.rows))
        })
    }

    /// The plan's rows in groups, of which each last one is valid. Its sums are running totals, which cost no message.
    pub fn grouped_rows(
        &mut self,
        plan: Plan,
        keys: &[(ColumnId, Expr)],
        aggregates: &[(ColumnId, Aggregate)],
    ) -> Result<(Delivery, Derived)> {
        let arguments = aggregates.iter().flat_map(|(_, aggregate)| aggregate.exprs());
        let mut input = self.rows_for(plan, &columns_of(keys.iter().map(|(_, key)| key).chain(arguments)))?;
        let key_ids: Vec<ColumnId> = keys.iter().map(|(id, _)| *id).collect();
        let columns: Vec<ColumnId> = key_ids.iter().copied().chain(aggregates.iter().map(|(id, _)| *id)).collect();
        let is_sum =
            |it: &Aggregate| matches!(it.reducer, crate::logical::Reducer::Sum | crate::logical::Reducer::Count);
        let running = aggregates.iter().filter(|(_, aggregate)| is_sum(aggregate)).map(|(id, _)| *id).collect();
        self.kept("Open groups", input.operator, &columns, &running, |this| {
            let graph = this.graph;
            let rows = input.rows;
            let ids = this.columns_for(&mut input, keys.iter().map(|(_, key)| key))?;
            let word = this.group_word(&input, &ids);
            let order = this.gathering_sort(&word, rows)?;
            let sorted = Movement::Route(order, Route::Forward, Keep::all(rows));
            let starts = this.run_starts(order, &word, rows);
            let valid = graph.and(graph.forward(order, input.valid), this.run_ends(starts, rows));
            let mut output = Relation { valid, bound: input.bound, ..this.relation(rows) };
            for (id, own) in key_ids.iter().zip(&ids) {
                output.add(*id, input.columns[own].moved(graph, sorted));
            }
            for (id, aggregate) in aggregates {
                let reduction = this.reduction(&input, aggregate)?;
                // Invalid rows come last, so they reach no total that is kept.
                let own = reduction.start(graph, Bit::ONE).moved(graph, sorted);
                let partial = match reduction.is_sum() {
                    true => Partial { present: Bit::ONE, ..Partial::of_sum(graph.running_sum(own.sum, rows)) },
                    false => own.scanned(graph, starts, rows),
                };
                output.add(*id, this.finished(&reduction, &partial, input.bound, Some(input.bound))?);
            }
            output.facts.add_key(key_ids.clone(), Vec::new());
            Ok(output)
        })
    }

    /// Rows that stay with the parties, who keep the valid ones.
    fn kept(
        &mut self,
        name: &'static str,
        input: usize,
        columns: &[ColumnId],
        running: &ColumnSet,
        make: impl FnOnce(&mut Self) -> Result<Relation>,
    ) -> Result<(Delivery, Derived)> {
        let relation = self.operator(name, String::new(), &[input], make)?;
        let mut derived = Derived { all_valid: true, from_owners: false, ..self.describe_table(&relation, columns)? };
        for traits in derived.traits.iter_mut() {
            traits.is_running = running.contains(&traits.id);
        }
        Ok((self.spell(&relation, &derived)?, derived))
    }
}
