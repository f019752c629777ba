//! Reads text, and refuses what would match the wrong rows or none.

use orq_catalog::Encoding;

use super::converter::Converter;
use super::messages::{complaint, misfit_message, null_line};
use super::remark::Remark;
use crate::literals::may_mean_null;
use crate::literals::text::{cleaned, digits_before_point_zero, flaw, flaw_in_key, is_shortened_number};
use crate::recipe::TextRule;

impl Converter<'_> {
    #[inline(always)]
    pub(super) fn take_text(&mut self, text: &str, line: u64) -> Result<(), String> {
        let bytes = text.as_bytes();
        let is_plain = match self.column.encoding {
            Encoding::Texts(_) => {
                return match self.push_text(text) {
                    Ok(()) => Ok(()),
                    Err(refusal) => self.take_listed(text, refusal),
                };
            }
            _ if self.role.is_key => bytes.iter().all(u8::is_ascii_graphic) && !bytes.ends_with(b".0"),
            _ => bytes.is_ascii() && bytes.first() != Some(&b' ') && bytes.last() != Some(&b' '),
        };
        if is_plain && !may_mean_null(text) && !is_shortened_number(text) && self.recipe.text != Some(TextRule::Clean) {
            return self.push_text(text);
        }
        self.take_unusual_text(text, line)
    }

    #[inline(never)]
    fn take_unusual_text(&mut self, written: &str, line: u64) -> Result<(), String> {
        let clean;
        let mut text = written;
        if self.recipe.text == Some(TextRule::Clean) {
            clean = cleaned(written);
            text = digits_before_point_zero(&clean).filter(|_| self.role.is_key).unwrap_or(&clean);
            if text.is_empty() && !written.is_empty() {
                return self.push_null();
            }
        }
        // Beside real NULLs, these two are more likely a category or a code than what a program left behind.
        let is_category = self.is_parquet && !self.role.is_key && matches!(text, "N/A" | "NA");
        if may_mean_null(text.trim()) && !self.role.is_computed && !is_category {
            match &self.recipe.null {
                None => return Err(self.may_be_null(text.trim())),
                Some(words) if !words.is_empty() => self.remark(Remark::NullWord, line),
                Some(_) => {}
            }
        }
        if self.recipe.text != Some(TextRule::Exact) {
            self.check_text(text)?;
        }
        if text.starts_with([' ', '\u{a0}']) || text.ends_with([' ', '\u{a0}']) {
            self.remark(Remark::Spaces, line);
        }
        if !text.is_ascii() && !unicode_normalization::is_nfc(text) {
            self.remark(Remark::Decomposed, line);
        }
        self.push_text(text)
    }

    fn check_text(&self, text: &str) -> Result<(), String> {
        if is_shortened_number(text) {
            let advice = self.recipe.advice("text = \"exact\" keeps it as it is");
            let why = "looks like a long number whose last digits a spreadsheet dropped; export it as text, or";
            return Err(complaint(text, &format!("{why}, {advice}")));
        }
        let found = if !self.role.is_key {
            if text.is_ascii() { None } else { flaw(text) }
        } else if digits_before_point_zero(text).is_some() {
            Some("looks like an identifier from a float".into())
        } else {
            flaw_in_key(text)
        };
        let Some(flaw) = found else { return Ok(()) };
        let advice = self.recipe.advice("text = \"clean\" mends that, and \"exact\" keeps it as it is");
        Err(complaint(text, &format!("{flaw}, so it would not match its like; {advice}")))
    }

    fn may_be_null(&self, text: &str) -> String {
        let choices = format!("{} makes it NULL, and null = [] says that such words are text", null_line(text));
        complaint(text, &format!("may stand for a missing value; {}", self.recipe.advice(&choices)))
    }

    /// Takes the value of the column's `CHECK` that differs from this text only in case and invisible characters.
    /// `refusal` is the message for a text that matches none.
    #[inline(never)]
    fn take_listed(&mut self, text: &str, refusal: String) -> Result<(), String> {
        let plain = |text: &str| cleaned(text).to_lowercase();
        if self.listed.is_empty()
            && let Encoding::Texts(list) = &self.column.encoding
        {
            for value in list {
                self.listed.entry(plain(value)).and_modify(|only| *only = None).or_insert_with(|| Some(value.clone()));
            }
        }
        match self.listed.get(&plain(text)).cloned() {
            Some(Some(value)) => self.push_text(&value),
            // The list has it in two cases, so its own case decides.
            Some(None) => self.push_text(text.trim()),
            None if may_mean_null(text.trim()) => {
                let advice = self.recipe.advice(&format!("{} makes it NULL", null_line(text.trim())));
                Err(format!("{refusal}; {advice}"))
            }
            None => Err(refusal),
        }
    }

    #[inline(always)]
    fn push_text(&mut self, text: &str) -> Result<(), String> {
        match &mut self.data {
            Some(data) => data.push_text(text).map_err(misfit_message)?,
            None => {
                self.column.encode_text(text).map_err(misfit_message)?;
            }
        }
        self.stats.last = Some(0);
        if self.role.is_summarised {
            self.stats.bound_text(text);
        }
        Ok(())
    }
}
