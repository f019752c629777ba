//! Reads the XML parts of a workbook's archive.

use std::fs::File;
use std::io::{BufRead, BufReader, Read};

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::error::Result;

pub(super) type Archive = zip::ZipArchive<BufReader<File>>;

/// Opens the part of this name, in any case and with either kind of slash.
pub(super) fn part<'a>(archive: &'a mut Archive, name: &str) -> Result<Option<impl Read + use<'a>>> {
    let is_wanted = |index: &usize| {
        let own = archive.name_for_index(*index).and_then(|own| own.ok());
        own.is_some_and(|own| own.replace('\\', "/").eq_ignore_ascii_case(name))
    };
    match (0..archive.len()).find(is_wanted) {
        Some(index) => Ok(Some(archive.by_index(index)?)),
        None => Ok(None),
    }
}

/// Returns a reader that gives an empty element as a start and an end.
pub(super) fn reader(part: impl Read) -> Reader<impl BufRead> {
    let mut reader = Reader::from_reader(BufReader::with_capacity(1 << 16, part));
    reader.config_mut().expand_empty_elements = true;
    reader.config_mut().check_end_names = false;
    reader
}

/// Calls `on_element` for each element of a part, if there is such a part.
pub(super) fn each_element(
    archive: &mut Archive,
    name: &str,
    on_element: &mut dyn FnMut(&BytesStart<'_>),
) -> Result<()> {
    let Some(part) = part(archive, name)? else { return Ok(()) };
    let mut reader = reader(part);
    let mut buffer = Vec::new();
    loop {
        buffer.clear();
        match reader.read_event_into(&mut buffer)? {
            Event::Start(element) => on_element(&element),
            Event::Eof => return Ok(()),
            _ => {}
        }
    }
}

/// Returns the value of the attribute that has this name after its prefix.
pub(super) fn attribute(element: &BytesStart<'_>, name: &str) -> Option<String> {
    let mut attributes = element.attributes();
    let found =
        attributes.with_checks(false).flatten().find(|attribute| attribute.key.local_name().as_ref() == name)?;
    Some(found.normalized_value(XmlVersion::Explicit1_0).ok()?.into_owned())
}

pub(super) fn number(element: &BytesStart<'_>, name: &str) -> Option<u32> {
    attribute(element, name)?.trim().parse().ok()
}

pub(super) fn is_set(element: &BytesStart<'_>, name: &str) -> bool {
    matches!(attribute(element, name).as_deref(), Some("1" | "true"))
}
