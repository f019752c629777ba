//! Decodes a text file into UTF-8, a block at a time.

use std::io::{self, Read};

use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use orq_error::excerpt;

use crate::recipe::Recipe;

pub(super) const MAX_RECORD_BYTES: usize = 16 << 20;
const BLOCK_BYTES: usize = 1 << 17;

/// What follows a block of text.
pub(super) enum BlockEnd {
    More,
    Ended,
    /// The text stops before bytes that the encoding does not have. The string is the message.
    Malformed(String),
}

pub(super) struct TextDecoder<'a> {
    utf8: Box<dyn Read + 'a>,
    block: Vec<u8>,
    is_transcoded: bool,
    recipe: &'a Recipe,
}

impl<'a> TextDecoder<'a> {
    /// A byte-order mark decides the encoding, then the recipe. Without either it is UTF-8.
    pub fn new(bytes: impl Read + 'a, recipe: &'a Recipe) -> Self {
        let stated = recipe.encoding.map(|encoding| encoding.0).filter(|encoding| *encoding != UTF_8);
        let utf8 = DecodeReaderBytesBuilder::new()
            .encoding(stated)
            .bom_override(true)
            .strip_bom(true)
            .utf8_passthru(stated.is_none())
            .build(bytes);
        Self { utf8: Box::new(utf8), block: Vec::new(), is_transcoded: stated.is_some(), recipe }
    }

    /// Drops the first `used` bytes, and returns the rest with another block after it. A block is as long as that
    /// rest, so that a long record is scanned few times.
    pub fn advance(&mut self, used: usize) -> io::Result<(&str, BlockEnd)> {
        self.block.drain(..used);
        let wanted = BLOCK_BYTES.max(self.block.len());
        let is_last = self.utf8.by_ref().take(wanted as u64).read_to_end(&mut self.block)? < wanted;
        let (text, is_malformed) = match str::from_utf8(&self.block) {
            Ok(text) => (text, false),
            Err(fault) => {
                let valid = str::from_utf8(&self.block[..fault.valid_up_to()]).unwrap_or_default();
                (valid, is_last || fault.error_len().is_some())
            }
        };
        if is_malformed {
            return Ok((text, BlockEnd::Malformed(self.not_utf8(text.len()))));
        }
        // The decoder marks the bytes that it cannot read in this way.
        if self.is_transcoded
            && let Some(at) = text.find(char::REPLACEMENT_CHARACTER)
        {
            let advice = self.recipe.advice("encoding = \"NAME\" names the right one");
            let message = format!("the text is not valid in the stated encoding; {advice}");
            return Ok((&text[..at], BlockEnd::Malformed(message)));
        }
        Ok((text, if is_last { BlockEnd::Ended } else { BlockEnd::More }))
    }

    /// Returns the message for bytes that are not UTF-8. The older encodings all accept any bytes, so the owner must
    /// say which it is, and an example helps with that.
    fn not_utf8(&self, at: usize) -> String {
        let is_break = |byte: &u8| b",;\t|\r\n".contains(byte);
        let (before, after) = self.block.split_at(at);
        let field = [before.rsplit(is_break).next(), after.split(is_break).next()].map(Option::unwrap_or_default);
        format!(
            "the text is not UTF-8, and the file does not say which encoding it has; save it as UTF-8, or name the \
             encoding: with --encoding windows-1252 this field reads '{}'; {}",
            excerpt(&WINDOWS_1252.decode_without_bom_handling(&field.concat()).0),
            self.recipe.advice("encoding = \"windows-1252\" says the same")
        )
    }
}
