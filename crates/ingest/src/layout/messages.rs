//! Builds the messages that the searches for a header share.

use orq_error::excerpt;

use crate::error::IngestError;
use crate::formats::{FileReader, Framing};
use crate::recipe::Recipe;

/// Quotes the first few names, and counts the rest.
pub(super) fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let quoted: Vec<String> = names.by_ref().take(8).map(|name| format!("'{}'", excerpt(name))).collect();
    match names.count() {
        0 => quoted.join(", "),
        rest => format!("{} and {rest} more", quoted.join(", ")),
    }
}

/// Fails if more than one sheet could be the table. `why` says what the sheets have in common.
pub(super) fn refuse_several_sheets<'a>(
    framings: impl Iterator<Item = &'a Framing>,
    why: &str,
    reader: &FileReader<'_>,
    recipe: &Recipe,
) -> Result<(), IngestError> {
    let mut sheets = Vec::new();
    for framing in framings {
        if let Framing::Sheet(name) = framing {
            sheets.push(name.as_str());
        }
    }
    if sheets.len() <= 1 {
        return Ok(());
    }
    let names = list(sheets.into_iter());
    let advice = recipe.advice("sheet = \"NAME\"");
    Err(reader.location.error(format!("the sheets {names} {why}; choose with --sheet or, {advice}")))
}
