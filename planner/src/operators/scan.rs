//! Where rows come from: owners' tables and `VALUES`.

use num_bigint::BigInt;
use orq_catalog::{Encoding, SqlType};
use orq_circuit::{Bit, Input, InputVector, Int, Op, Text, Vector};

use super::Lowering;
use super::relation::Relation;
use crate::logical::{ColumnId, Constant};
use crate::value::{Column, Data, Number};

impl Lowering<'_> {
    pub(super) fn scan(&mut self, index: usize, columns: &[(ColumnId, usize)]) -> Relation {
        let table = &self.schema.tables[index];
        let size = self.context.tables[index];
        self.share_with_earlier_scans(index);
        let mut relation = self.relation(size.rows);
        if size.padded {
            relation.valid = self.graph.input_bit(Input { table: index as u32, part: InputVector::Valid }, size.rows);
        }
        for &(id, place) in columns {
            relation.add(id, Column { distinct: size.rows, ..self.stored_column(index, place) });
        }
        for key in &table.keys {
            let read = |place: &usize| columns.iter().find(|(_, at)| at == place).map(|(id, _)| *id);
            let ids: Vec<ColumnId> =
                key.iter().map(|place| read(place).unwrap_or_else(|| self.names.fresh("key"))).collect();
            let parts = || ids.iter().copied().zip(key.iter().map(|&place| &table.columns[place]));
            relation
                .facts
                .add_key(ids.clone(), parts().filter(|(_, column)| column.nullable).map(|(id, _)| id).collect());
            let values =
                |column: &orq_catalog::Column| 1usize.checked_shl(column.encoding.width() as u32).unwrap_or(usize::MAX);
            relation.facts.domains.extend(parts().map(|(id, column)| (id, values(column))));
        }
        relation
    }

    /// Whether all rows are valid, but for an owner's padding. A sort of such rows serves queries with other filters too.
    pub(super) fn is_unfiltered(&self, relation: &Relation) -> bool {
        let is_padding =
            |bit: Bit| matches!(self.graph.nodes().get(bit.id()).op, Op::Input(Input { part: InputVector::Valid, .. }));
        relation.valid == Bit::ONE || is_padding(relation.valid)
    }

    pub(super) fn stored_column(&self, table: usize, place: usize) -> Column {
        let graph = self.graph;
        let rows = self.context.tables[table].rows;
        let column = &self.schema.tables[table].columns[place];
        let input = |part| Input { table: table as u32, part };
        let place = place as u32;
        let plane = |bit: usize| graph.input_bit(input(InputVector::Plane { column: place, bit: bit as u32 }), rows);
        let planes: Vec<Bit> = (0..column.encoding.width()).map(plane).collect();
        let scale = column.ty.scale();
        let data = match &column.encoding {
            Encoding::Text { .. } => Data::Text(Text::from_planes(&planes)),
            Encoding::Texts(texts) => Data::Coded(texts.iter().cloned().map(Constant::Text).collect(), planes),
            Encoding::Numbers(values) if column.ty == SqlType::Boolean => {
                Data::Boolean(graph.table(&planes, &values.iter().map(|&value| value == 1).collect::<Vec<_>>()))
            }
            Encoding::Numbers(values) => {
                Data::Coded(values.iter().map(|&units| Constant::Number(units.into(), scale)).collect(), planes)
            }
            Encoding::Range { low, .. } if column.ty == SqlType::Boolean => {
                Data::Boolean(planes.first().copied().unwrap_or(Bit::constant(*low == 1)))
            }
            Encoding::Range { low, high } => {
                let low = BigInt::from(*low);
                let high = BigInt::from(*high);
                let number = Number::from_int(Int::new(low.clone(), planes).within(&low, &high), scale);
                if column.has_arithmetic_form() {
                    Data::Number(self.with_shared_form(number, input(InputVector::Number { column: place }), rows))
                } else {
                    Data::Number(number)
                }
            }
        };
        let null =
            if column.nullable { graph.input_bit(input(InputVector::Null { column: place }), rows) } else { Bit::ZERO };
        Column::new(data, null)
    }

    pub(super) fn values(&mut self, columns: &[ColumnId], rows: &[Vec<Constant>]) -> Relation {
        let mut relation = self.relation(rows.len());
        for (index, &id) in columns.iter().enumerate() {
            let constants: Vec<Constant> = rows.iter().map(|row| row[index].clone()).collect();
            let column = Column::by_case(&constants, &|values| self.graph.public(values.iter().copied()));
            if column.null == Bit::ZERO && matches!(column.data, Data::Coded(..)) && column.domain() == rows.len() {
                relation.facts.add_key(vec![id], Vec::new());
            }
            relation.add(id, column);
        }
        relation
    }
}
