//! Whether a table's keys are unique across its owners' parts.

use orq_circuit::Bit;

use super::deliver::Delivery;
use super::{Lowering, Result};
use crate::explain::KEY_CHECK;
use crate::inputs::UnverifiedKey;

impl Lowering<'_> {
    /// One row for each of the table's keys, which is set if the key repeats.
    pub fn repeated_keys(&mut self, table: usize) -> Result<Delivery> {
        let mut delivery = Delivery::default();
        for key in &self.schema.tables[table].keys {
            delivery.planes.push((self.key_repeats(table, key)?, 1));
        }
        Ok(delivery)
    }

    /// One row, which is set if the key repeats.
    pub fn repeated_key(&mut self, key: &UnverifiedKey) -> Result<Delivery> {
        let repeats = self.key_repeats(key.table, &key.columns)?;
        Ok(Delivery { planes: vec![(repeats, 1)], ..Delivery::default() })
    }

    /// Makes the result fail, for the analyst alone, if the key repeats.
    pub fn guard_key(&mut self, key: &UnverifiedKey) -> Result<()> {
        let repeats = self.key_repeats(key.table, &key.columns)?;
        self.faults.push((key.collision(self.schema), repeats));
        Ok(())
    }

    /// Whether two real rows agree in the key and have no NULL there.
    fn key_repeats(&mut self, table: usize, key: &[usize]) -> Result<Bit> {
        let graph = self.graph;
        let mut any_repeats = Bit::ZERO;
        self.operator(KEY_CHECK, self.schema.tables[table].name.clone(), &[], |this| {
            let relation = this.scan(table, &[]);
            let rows = relation.rows;
            let columns: Vec<_> = key.iter().rev().map(|&place| this.stored_column(table, place)).collect();
            let counts = graph.and_not(relation.valid, graph.any(columns.iter().map(|column| column.null)));
            let word: Vec<Bit> = columns.iter().flat_map(|column| column.word(graph)).collect();
            let word = [this.shortened(&word, rows), vec![graph.not(counts)]].concat();
            let order = this.gathering_sort(&word, rows)?;
            this.reusable.push(order);
            let repeats = graph.and_not(graph.forward(order, counts), this.run_starts(order, &word, rows));
            any_repeats = graph.any_row(repeats, rows);
            Ok(relation)
        })?;
        Ok(any_repeats)
    }
}
