//! The rows of a result, which need not be in memory together.

use std::borrow::Cow;

use orq_catalog::Value;

/// The rows that a writer is given. It may go through them more than once.
#[derive(Clone, Copy)]
pub enum Rows<'a> {
    Whole(&'a [Vec<Value>]),
    /// The function makes the batch of each index, and gives `None` past the last.
    InBatches(&'a dyn Fn(usize) -> Option<Vec<Vec<Value>>>),
}

impl<'a> Rows<'a> {
    pub(crate) fn batches(self) -> impl Iterator<Item = Cow<'a, [Vec<Value>]>> {
        (0..).map_while(move |index| match self {
            Rows::Whole(rows) => (index == 0).then_some(Cow::Borrowed(rows)),
            Rows::InBatches(batch) => batch(index).map(Cow::Owned),
        })
    }

    /// Gives all rows at once, for a format that cannot be written in batches.
    pub fn whole(self) -> Cow<'a, [Vec<Value>]> {
        match self {
            Rows::Whole(rows) => Cow::Borrowed(rows),
            Rows::InBatches(_) => self.batches().flat_map(Cow::into_owned).collect(),
        }
    }
}
