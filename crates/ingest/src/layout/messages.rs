//! Builds the messages that the searches for a header share.

use orq_error::excerpt;

use crate::error::IngestError;
use crate::formats::{Reading, Source};
use crate::recipe::Recipe;

pub(super) fn list<'a>(mut names: impl Iterator<Item = &'a str>) -> String {
    let shown: Vec<String> = names.by_ref().take(8).map(|name| format!("'{}'", excerpt(name))).collect();
    match names.count() {
        0 => shown.join(", "),
        rest => format!("{} and {rest} more", shown.join(", ")),
    }
}

pub(super) fn refuse_several_sheets<'a>(
    readings: impl Iterator<Item = &'a Reading>,
    why: &str,
    source: &Source<'_>,
    recipe: &Recipe,
) -> Result<(), IngestError> {
    let sheets =
        Vec::from_iter(readings.filter_map(|it| if let Reading::Sheet(name) = it { Some(name) } else { None }));
    if sheets.len() <= 1 {
        return Ok(());
    }
    let names = list(sheets.into_iter().map(String::as_str));
    let advice = recipe.advice("sheet = \"NAME\"");
    Err(source.place.error(format!("the sheets {names} {why}; choose with --sheet or, {advice}")))
}
