//! Between the planes in which a table is stored and the columns that operators work on.

use num_bigint::BigInt;
use orq_catalog::{Encoding, SqlError, SqlType};
use orq_circuit::{Bit, Graph, Int, Text};

use super::derived_table::DerivedTable;
use super::relation::Relation;
use crate::logical::{Constant, Func, Rounding};
use crate::value::{self, Column, Data, Number};

/// The values that the planes of a column's codes stand for.
pub fn stored_data(graph: &Graph, definition: &orq_catalog::Column, planes: Vec<Bit>) -> Data {
    let scale = definition.ty.scale();
    match &definition.encoding {
        Encoding::Text { .. } => Data::Text(Text::from_planes(&planes)),
        Encoding::Texts(texts) => Data::Coded(texts.iter().cloned().map(Constant::Text).collect(), planes),
        Encoding::Numbers(values) if definition.ty == SqlType::Boolean => {
            Data::Boolean(graph.table(&planes, &Vec::from_iter(values.iter().map(|&value| value == 1))))
        }
        Encoding::Numbers(values) => {
            Data::Coded(values.iter().map(|&units| Constant::Number(units.into(), scale)).collect(), planes)
        }
        Encoding::Range { low, .. } if definition.ty == SqlType::Boolean => {
            Data::Boolean(planes.first().copied().unwrap_or(Bit::constant(*low == 1)))
        }
        Encoding::Range { low, high } => {
            let low = BigInt::from(*low);
            let high = BigInt::from(*high);
            Data::Number(Number::from_int(Int::new(low.clone(), planes).within(&low, &high), scale))
        }
    }
}

/// The planes are the valid bit, and then for each column its NULLs and its codes.
pub fn encode_table(graph: &Graph, relation: &Relation, table: &DerivedTable) -> Result<Vec<Bit>, SqlError> {
    let mut planes = vec![relation.valid];
    for (id, target) in table.ids().zip(&table.definition.columns[1..]) {
        let column = &relation.columns[&id];
        let mut codes = codes(graph, column, target)?;
        codes.resize(target.encoding.width(), Bit::ZERO);
        planes.push(column.null);
        planes.extend(codes);
    }
    Ok(planes)
}

/// The codes of a column's valid rows, which must all lie in the target's encoding.
fn codes(graph: &Graph, column: &Column, target: &orq_catalog::Column) -> Result<Vec<Bit>, SqlError> {
    if target.ty == SqlType::Boolean {
        return Ok(vec![column.is_true(graph)]);
    }
    let width = target.encoding.width();
    let scale = target.ty.scale();
    let entries: Vec<Constant> = match &target.encoding {
        Encoding::Range { low, .. } => {
            let number = column.number(graph).round(graph, scale as i32, Rounding::Nearest);
            return Ok(number.int_at(graph, scale).word(graph, &BigInt::from(*low), width));
        }
        Encoding::Text { .. } => return Ok(column.text(graph).planes()),
        Encoding::Numbers(list) => list.iter().map(|&units| Constant::Number(units.into(), scale)).collect(),
        Encoding::Texts(list) => list.iter().cloned().map(Constant::Text).collect(),
    };
    if let Data::Coded(dictionary, code) = &column.data
        && dictionary[..] == entries[..]
    {
        return Ok(code.clone());
    }
    let mut is_entry = Vec::new();
    for entry in &entries {
        is_entry
            .push(value::apply(graph, Func::Equal, &[column.clone(), Column::constant(graph, entry)])?.is_true(graph));
    }
    let plane = |bit| graph.parity((0..entries.len()).filter(|code| code >> bit & 1 == 1).map(|code| is_entry[code]));
    Ok((0..width).map(plane).collect())
}
