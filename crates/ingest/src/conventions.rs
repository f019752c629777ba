//! Detects a file's decimal mark and date order. One value that has only a single reading settles each of them.

use orq_error::excerpt;

use crate::error::{FileLocation, IngestError};
use crate::options::{DateOrder, DecimalMark};
use crate::recipe::Recipe;

/// One of two ways to read a value.
pub(crate) trait Alternative: Copy + PartialEq {
    /// The first alternative is assumed until the file shows otherwise.
    const BOTH: [Self; 2];
    /// The key that states the convention in a recipe.
    const KEY: &str;
    /// The flag that states it on the command line.
    const FLAG: &str;
    fn flag_value(self) -> &'static str;
    fn description(self) -> &'static str;
}

impl Alternative for DecimalMark {
    const BOTH: [Self; 2] = [Self::Point, Self::Comma];
    const KEY: &str = "decimal_mark";
    const FLAG: &str = "--decimal-mark";

    fn flag_value(self) -> &'static str {
        if self == Self::Point { "point" } else { "comma" }
    }

    fn description(self) -> &'static str {
        if self == Self::Point { "a decimal point" } else { "a decimal comma" }
    }
}

impl Alternative for DateOrder {
    const BOTH: [Self; 2] = [Self::DayFirst, Self::MonthFirst];
    const KEY: &str = "date_order";
    const FLAG: &str = "--date-order";

    fn flag_value(self) -> &'static str {
        if self == Self::DayFirst { "dmy" } else { "mdy" }
    }

    fn description(self) -> &'static str {
        if self == Self::DayFirst { "the day first" } else { "the month first" }
    }
}

/// A value, and where in the file it stands.
#[derive(Clone, Copy)]
pub(crate) struct Occurrence<'a> {
    pub text: &'a str,
    pub line: u64,
    pub column: &'a str,
}

/// What a file has shown so far of one convention.
pub(crate) struct Convention<C> {
    settled: Option<C>,
    /// The evidence that settled the convention. It finishes the phrase "as ...".
    evidence: String,
    /// Whether a flag or the recipe has stated the convention.
    is_stated: bool,
    /// Whether the first alternative was assumed for a value with two readings.
    has_guessed: bool,
    /// The error for the first guess that the kind of file does not excuse.
    first_ambiguity: Option<IngestError>,
    location: FileLocation,
    recipe_name: String,
}

impl<C: Alternative> Convention<C> {
    fn new(stated: Option<C>, location: &FileLocation, recipe: &Recipe) -> Self {
        let evidence = format!("{} or the recipe says", C::FLAG);
        Self {
            settled: stated,
            evidence,
            is_stated: stated.is_some(),
            has_guessed: false,
            first_ambiguity: None,
            location: location.clone(),
            recipe_name: recipe.name.clone(),
        }
    }

    #[inline]
    pub fn settled(&self) -> Option<C> {
        self.settled
    }

    /// Picks from a value's readings under [`Alternative::BOTH`], or returns `Ok(None)` if it has none. `is_usual` says
    /// that the first reading may stand if the file never settles the convention.
    pub fn pick<T: PartialEq>(
        &mut self,
        readings: [Option<T>; 2],
        occurrence: Occurrence<'_>,
        is_usual: bool,
    ) -> Result<Option<T>, String> {
        let (implied, value) = match readings {
            [first, second] if first == second => return Ok(first),
            [Some(_), second @ Some(_)] if self.settled == Some(C::BOTH[1]) => return Ok(second),
            [first @ Some(_), Some(_)] => {
                self.guess(occurrence, is_usual);
                return Ok(first);
            }
            [first, None] => (C::BOTH[0], first),
            [None, second] => (C::BOTH[1], second),
        };
        match self.settled {
            None => {
                let text = excerpt(occurrence.text);
                self.settled = Some(implied);
                self.evidence = format!("'{text}' on {} {} shows", self.location.unit, occurrence.line);
            }
            Some(settled) if settled != implied => {
                let text = excerpt(occurrence.text);
                let expected = settled.description();
                let evidence = &self.evidence;
                return Err(format!("'{text}' cannot be read with {expected}, which the file has, as {evidence}"));
            }
            Some(_) => {}
        }
        Ok(value)
    }

    /// Records that a value with two readings was read in the first way.
    pub fn guess(&mut self, occurrence: Occurrence<'_>, is_usual: bool) {
        if self.settled.is_some() {
            return;
        }
        self.has_guessed = true;
        if is_usual || self.first_ambiguity.is_some() {
            return;
        }
        let [first, second] = C::BOTH.map(|way| format!("{} {} for {}", C::FLAG, way.flag_value(), way.description()));
        let text = excerpt(occurrence.text);
        let message = format!(
            "'{text}' is ambiguous, and no other value decides; pass {first}, or {second}, or put a line such as \
         {} = \"{}\" in {}",
            C::KEY,
            C::BOTH[1].flag_value(),
            self.recipe_name
        );
        self.first_ambiguity = Some(self.location.error(message).at_line(occurrence.line).in_column(occurrence.column));
    }

    fn forget_guesses(&mut self) {
        self.has_guessed = false;
        self.first_ambiguity = None;
    }

    fn is_pending(&self) -> bool {
        self.has_guessed && self.settled.is_none()
    }

    fn guessed_wrong(&self) -> bool {
        self.has_guessed && self.settled == Some(C::BOTH[1])
    }

    fn ambiguity(&self) -> Option<IngestError> {
        if self.settled.is_some() { None } else { self.first_ambiguity.clone() }
    }

    /// Describes the convention and its evidence, if the file itself has settled it.
    fn finding(&self) -> Option<String> {
        if self.is_stated {
            return None;
        }
        Some(format!("{}, as {}", self.settled?.description(), self.evidence))
    }
}

pub(crate) struct Conventions {
    pub mark: Convention<DecimalMark>,
    pub order: Convention<DateOrder>,
}

impl Conventions {
    pub fn new(recipe: &Recipe, location: &FileLocation) -> Self {
        Self {
            mark: Convention::new(recipe.decimal_mark, location, recipe),
            order: Convention::new(recipe.date_order, location, recipe),
        }
    }

    /// Moves on to the next file of a folder. What the earlier files have shown holds for it too.
    pub fn enter(&mut self, location: &FileLocation) {
        self.mark.location = location.clone();
        self.order.location = location.clone();
    }

    /// Whether a later row could still change how earlier ones read.
    pub fn is_pending(&self) -> bool {
        self.mark.is_pending() || self.order.is_pending()
    }

    /// Whether earlier rows must be read again.
    #[inline]
    pub fn guessed_wrong(&self) -> bool {
        self.mark.guessed_wrong() || self.order.guessed_wrong()
    }

    /// Prepares for another pass, which starts with what is settled.
    pub fn forget_guesses(&mut self) {
        self.mark.forget_guesses();
        self.order.forget_guesses();
    }

    pub fn ambiguities(&self) -> impl Iterator<Item = IngestError> {
        self.mark.ambiguity().into_iter().chain(self.order.ambiguity())
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = Vec::new();
        if self.mark.settled == Some(DecimalMark::Comma)
            && let Some(finding) = self.mark.finding()
        {
            notes.push(format!("numbers are read with {finding}"));
        }
        if let Some(finding) = self.order.finding() {
            notes.push(format!("dates are read with {finding}"));
        }
        notes
    }
}
