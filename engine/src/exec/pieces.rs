//! The vectors into which an owner cuts its rows.

use std::ops::Range;
use std::slice::from_ref;

use orq_catalog::{Column, ColumnData, RowOrder, Table, TableData};
use orq_circuit::InputVector;
use orq_cost::bits_for;
use orq_error::{Error, Result};
use orq_mpc::blocks::Vector;
use orq_mpc::{Form, Scheme, SharedInput, Sharer, planes_from_rows};
use serde::{Deserialize, Serialize};

use super::memory::check_order_memory;
use super::spool::{Spool, SpooledBytes, SpooledColumn, code_planes, plane};

/// One shared vector of an owner's part of a table. Columns go by their places in the schema.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Piece {
    /// Which rows are real. Only a padded part has it.
    Valid,
    /// The planes of a column's codes.
    Codes(usize),
    Nulls(usize),
    /// A numeric column's units, in a ring.
    Numbers(usize),
}

/// Lists the pieces of these columns, in the order in which they are sent. The owner's column has none.
pub fn pieces(table: &Table, columns: impl IntoIterator<Item = usize>, padded: bool) -> Vec<Piece> {
    let mut pieces = Vec::new();
    if padded {
        pieces.push(Piece::Valid);
    }
    for place in columns.into_iter().filter(|&place| !table.is_owner(place)) {
        pieces.extend(Piece::all_of(place, &table.columns[place]));
    }
    pieces
}

impl Piece {
    /// Lists the pieces of the column at this place.
    pub fn all_of(place: usize, column: &Column) -> Vec<Piece> {
        let mut pieces = vec![Piece::Codes(place)];
        if column.nullable {
            pieces.push(Piece::Nulls(place));
        }
        if column.has_arithmetic_form() {
            pieces.push(Piece::Numbers(place));
        }
        pieces
    }

    pub fn form(self, table: &Table) -> Form {
        match self {
            Piece::Valid | Piece::Nulls(_) => Form::Planes(1),
            Piece::Codes(place) => Form::Planes(table.columns[place].encoding.width()),
            Piece::Numbers(_) => Form::Numbers,
        }
    }

    /// Gives a name that stays the same in later releases, such as `3.codes`.
    pub fn name(self) -> String {
        match self {
            Piece::Valid => "valid".to_owned(),
            Piece::Codes(place) => format!("{place}.codes"),
            Piece::Nulls(place) => format!("{place}.nulls"),
            Piece::Numbers(place) => format!("{place}.numbers"),
        }
    }

    /// Gives the piece that holds a plan's input, and the input's plane in it.
    pub fn holding(part: InputVector) -> (Piece, usize) {
        match part {
            InputVector::Valid => (Piece::Valid, 0),
            InputVector::Null { column } => (Piece::Nulls(column as usize), 0),
            InputVector::Plane { column, bit } => (Piece::Codes(column as usize), bit as usize),
            InputVector::Number { column } => (Piece::Numbers(column as usize), 0),
        }
    }
}

/// An order is shared as the number of the entry at each of its positions.
pub fn order_form(length: usize) -> Form {
    Form::Planes(bits_for(length) as usize)
}

/// One piece of an owner's rows, filled up with dummies, as it is shared.
pub struct PlainPiece<'a> {
    rows: usize,
    values: PlainValues<'a>,
}

enum PlainValues<'a> {
    /// The planes end with the real rows.
    Planes(Vec<Vec<u64>>),
    /// The column has so many real rows. Its numbers are many times its size, so they are made as they are sent.
    Numbers(&'a ColumnData, usize),
    SpooledPlanes(&'a [SpooledBytes]),
    /// The column has so many real rows.
    SpooledNumbers(&'a SpooledColumn, usize),
}

impl<'a> PlainPiece<'a> {
    /// Takes a piece of the data, with dummies up to `rows` rows.
    pub fn new(data: &'a TableData, piece: Piece, rows: usize) -> Result<PlainPiece<'a>> {
        let rows = rows.max(data.rows);
        let column = |place: usize| {
            let unread = || Error::failed("a column is to be shared that was not read");
            data.columns.get(place).and_then(Option::as_ref).ok_or_else(unread)
        };
        let planes = match piece {
            Piece::Valid => vec![plane((0..data.rows).map(|_| true))],
            Piece::Nulls(place) => vec![plane(column(place)?.nulls().iter().copied())],
            Piece::Codes(place) => code_planes(column(place)?),
            Piece::Numbers(place) => {
                return Ok(PlainPiece { rows, values: PlainValues::Numbers(column(place)?, data.rows) });
            }
        };
        Ok(PlainPiece { rows, values: PlainValues::Planes(planes) })
    }

    /// Takes a piece like [`new`](Self::new), but from the spool if its column is there.
    pub fn of_part(data: &'a TableData, spool: Option<&'a Spool>, piece: Piece, rows: usize) -> Result<PlainPiece<'a>> {
        let column = |place: usize| spool?.get(&place);
        let spooled = match piece {
            Piece::Valid => None,
            Piece::Codes(place) => column(place).map(|column| PlainValues::SpooledPlanes(&column.planes)),
            Piece::Nulls(place) => column(place).map(|column| PlainValues::SpooledPlanes(from_ref(&column.nulls))),
            Piece::Numbers(place) => column(place).map(|column| PlainValues::SpooledNumbers(column, data.rows)),
        };
        match spooled {
            Some(values) => Ok(PlainPiece { rows: rows.max(data.rows), values }),
            None => PlainPiece::new(data, piece, rows),
        }
    }

    /// Puts the data, with dummies up to `rows` rows, in an order. The time that this takes depends on the values.
    pub fn of_order(table: &Table, data: &TableData, order: &RowOrder, rows: usize) -> Result<PlainPiece<'static>> {
        check_order_memory(order.length(table, rows))?;
        let sources = data.arranged(table, order, rows).map_err(Error::invalid)?;
        Ok(PlainPiece::of_sources(&sources))
    }

    /// Takes the entry at each position of an order.
    pub fn of_sources(sources: &[u32]) -> PlainPiece<'static> {
        let bytes = Vec::from_iter(sources.iter().flat_map(|source| source.to_le_bytes()));
        let mut planes = planes_from_rows(&bytes, size_of::<u32>(), sources.len());
        planes.truncate(bits_for(sources.len()) as usize);
        PlainPiece { rows: sources.len(), values: PlainValues::Planes(planes) }
    }

    /// Counts the bytes that all parties are sent.
    pub fn shared_bytes(&self, scheme: Scheme) -> u64 {
        shared_bytes(scheme, self.rows, self.form())
    }

    /// Shares the piece whole. Gives one input for each party.
    pub fn shared(&self, scheme: Scheme) -> Result<Vec<SharedInput>> {
        let mut all = vec![Vec::new(); scheme.parties()];
        self.send(scheme, |party, message| {
            all[party].extend(message);
            Ok(())
        })?;
        let mut inputs = Vec::new();
        for (party, bytes) in all.into_iter().enumerate() {
            inputs.push(SharedInput::from_bytes(scheme, party, self.rows, self.form(), bytes)?);
        }
        Ok(inputs)
    }

    /// Shares the piece under fresh seeds, a segment at a time. Each party gets the messages that
    /// [`SharedInput::message_lengths`] lists for it.
    pub fn send(&self, scheme: Scheme, mut send: impl FnMut(usize, Vec<u8>) -> Result) -> Result {
        let sharer = Sharer::new(scheme, self.rows, self.form());
        for segment in self.form().segments(self.rows) {
            for (party, message) in sharer.share(segment.start, self.bytes(segment.clone())?).into_iter().enumerate() {
                if segment.start == 0 || !message.is_empty() {
                    send(party, message)?;
                }
            }
        }
        Ok(())
    }

    fn form(&self) -> Form {
        match &self.values {
            PlainValues::Planes(planes) => Form::Planes(planes.len()),
            PlainValues::SpooledPlanes(planes) => Form::Planes(planes.len()),
            PlainValues::Numbers(..) | PlainValues::SpooledNumbers(..) => Form::Numbers,
        }
    }

    /// Gives one segment of the bytes that the piece has in its form.
    fn bytes(&self, segment: Range<usize>) -> Result<Vec<u8>> {
        let number_rows = segment.start / size_of::<i128>()..segment.end / size_of::<i128>();
        match self.values {
            PlainValues::Planes(ref planes) => self.plane_bytes(segment, |plane, wanted, bytes| {
                let real = planes[plane].memory().get(wanted.start..).unwrap_or_default();
                bytes.extend_from_slice(&real[..real.len().min(wanted.len())]);
                Ok(())
            }),
            PlainValues::SpooledPlanes(planes) => self.plane_bytes(segment, |plane, wanted, bytes| {
                bytes.extend_from_slice(&planes[plane].read(wanted)?);
                Ok(())
            }),
            PlainValues::Numbers(column, real_rows) => {
                Ok(number_bytes(number_rows, |row| if row < real_rows { column.units(row) } else { 0 }))
            }
            PlainValues::SpooledNumbers(column, real_rows) => {
                let first = number_rows.start;
                let column = column.numbers(number_rows.clone())?;
                // A spooled dummy is decoded like a real row, so that it takes as long.
                let units = |row: usize| if row - first < column.rows() { column.units(row - first) } else { 0 };
                Ok(number_bytes(number_rows, |row| units(row) * i128::from(row < real_rows)))
            }
        }
    }

    /// Gives a segment of planes. `append` adds what a plane has of a range of its bytes, and the rest is zeros.
    fn plane_bytes(
        &self,
        segment: Range<usize>,
        append: impl Fn(usize, Range<usize>, &mut Vec<u8>) -> Result,
    ) -> Result<Vec<u8>> {
        let plane_bytes = self.rows.div_ceil(8);
        let mut bytes = Vec::with_capacity(segment.len());
        while bytes.len() < segment.len() {
            let done = segment.start + bytes.len();
            let start = done % plane_bytes;
            let length = (plane_bytes - start).min(segment.end - done);
            append(done / plane_bytes, start..start + length, &mut bytes)?;
            bytes.resize(done + length - segment.start, 0);
        }
        Ok(bytes)
    }
}

fn number_bytes(rows: Range<usize>, units: impl Fn(usize) -> i128) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(rows.len() * size_of::<i128>());
    for row in rows {
        bytes.extend(units(row).to_le_bytes());
    }
    bytes
}

/// Shares one piece whole, filled with dummies up to `rows` rows. Gives one input for each party.
pub fn share(scheme: Scheme, data: &TableData, piece: Piece, rows: usize) -> Result<Vec<SharedInput>> {
    PlainPiece::new(data, piece, rows)?.shared(scheme)
}

/// Counts the bytes that all parties are sent for a piece of this size.
pub fn shared_bytes(scheme: Scheme, rows: usize, form: Form) -> u64 {
    let lengths = (0..scheme.parties()).filter_map(|party| SharedInput::byte_length(scheme, party, rows, form));
    lengths.map(|length| length as u64).sum()
}
