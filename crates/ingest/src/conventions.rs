//! What a file shows of its decimal mark and its date order. One value that has a single reading settles each.

use orq_error::excerpt;

use crate::error::{IngestError, Place};
use crate::options::{DateOrder, DecimalMark};
use crate::recipe::Recipe;

/// One of two ways to read a value.
pub(crate) trait Choice: Copy + PartialEq {
    /// The first is used until the file shows otherwise.
    const BOTH: [Self; 2];
    /// Its key in a recipe.
    const KEY: &str;
    const FLAG: &str;
    fn flag_value(self) -> &'static str;
    fn description(self) -> &'static str;
}

impl Choice for DecimalMark {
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

impl Choice for DateOrder {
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

/// A value with its place.
#[derive(Clone, Copy)]
pub(crate) struct Sighting<'a> {
    pub text: &'a str,
    pub line: u64,
    pub column: &'a str,
}

pub(crate) struct Convention<C> {
    settled: Option<C>,
    /// What settled it, to finish the phrase "as ...".
    because: String,
    is_stated: bool,
    /// The first choice was used for a value with two readings.
    guessed: bool,
    /// The first guess that nothing excuses.
    doubt: Option<IngestError>,
    place: Place,
    recipe_name: String,
}

impl<C: Choice> Convention<C> {
    fn new(stated: Option<C>, place: &Place, recipe: &Recipe) -> Self {
        let because = format!("{} or the recipe says", C::FLAG);
        Self {
            settled: stated,
            because,
            is_stated: stated.is_some(),
            guessed: false,
            doubt: None,
            place: place.clone(),
            recipe_name: recipe.name.clone(),
        }
    }

    #[inline]
    pub fn settled(&self) -> Option<C> {
        self.settled
    }

    /// Picks from a value's readings under [`Choice::BOTH`]. `Ok(None)` if it has none.
    /// `is_usual` says that the first reading may stand if the file never settles the matter.
    pub fn pick<T: PartialEq>(
        &mut self,
        readings: [Option<T>; 2],
        seen: Sighting<'_>,
        is_usual: bool,
    ) -> Result<Option<T>, String> {
        let (shown, value) = match readings {
            [first, second] if first == second => return Ok(first),
            [Some(_), second @ Some(_)] if self.settled == Some(C::BOTH[1]) => return Ok(second),
            [first @ Some(_), Some(_)] => {
                self.guess(seen, is_usual);
                return Ok(first);
            }
            [first, None] => (C::BOTH[0], first),
            [None, second] => (C::BOTH[1], second),
        };
        match self.settled {
            None => {
                self.settled = Some(shown);
                self.because = format!("'{}' on {} {} shows", excerpt(seen.text), self.place.unit, seen.line);
            }
            Some(settled) if settled != shown => {
                let value = excerpt(seen.text);
                let expected = settled.description();
                return Err(format!(
                    "'{value}' cannot be read with {expected}, which the file has, as {}",
                    self.because
                ));
            }
            Some(_) => {}
        }
        Ok(value)
    }

    /// Notes a value that was read in the first way, although it has two readings.
    pub fn guess(&mut self, seen: Sighting<'_>, is_usual: bool) {
        self.guessed |= self.settled.is_none();
        if self.settled.is_none() && self.doubt.is_none() && !is_usual {
            let [first, second] =
                C::BOTH.map(|way| format!("{} {} for {}", C::FLAG, way.flag_value(), way.description()));
            let value = excerpt(seen.text);
            let message = format!(
                "'{value}' is ambiguous, and no other value decides; pass {first}, or {second}, or put a line such \
                 as {} = \"{}\" in {}",
                C::KEY,
                C::BOTH[1].flag_value(),
                self.recipe_name
            );
            self.doubt = Some(self.place.error(message).on(seen.line).in_column(seen.column));
        }
    }

    fn is_pending(&self) -> bool {
        self.guessed && self.settled.is_none()
    }

    fn guessed_wrong(&self) -> bool {
        self.guessed && self.settled == Some(C::BOTH[1])
    }

    fn ambiguity(&self) -> Option<IngestError> {
        self.doubt.clone().filter(|_| self.settled.is_none())
    }

    fn finding(&self) -> Option<String> {
        let settled = self.settled.filter(|_| !self.is_stated)?;
        Some(format!("{}, as {}", settled.description(), self.because))
    }
}

pub(crate) struct Conventions {
    pub mark: Convention<DecimalMark>,
    pub order: Convention<DateOrder>,
}

impl Conventions {
    pub fn new(recipe: &Recipe, place: &Place) -> Self {
        Self {
            mark: Convention::new(recipe.decimal_mark, place, recipe),
            order: Convention::new(recipe.date_order, place, recipe),
        }
    }

    /// Goes on to a file of a folder. What its earlier files have shown holds for it too.
    pub fn enter(&mut self, place: &Place) {
        self.mark.place = place.clone();
        self.order.place = place.clone();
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

    /// Keeps what is settled for another pass.
    pub fn forget_guesses(&mut self) {
        self.mark.guessed = false;
        self.mark.doubt = None;
        self.order.guessed = false;
        self.order.doubt = None;
    }

    pub fn ambiguities(&self) -> impl Iterator<Item = IngestError> {
        self.mark.ambiguity().into_iter().chain(self.order.ambiguity())
    }

    pub fn notes(&self) -> impl Iterator<Item = String> {
        let mark = self.mark.finding().filter(|_| self.mark.settled == Some(DecimalMark::Comma));
        let mark = mark.map(|finding| format!("numbers are read with {finding}"));
        mark.into_iter().chain(self.order.finding().map(|finding| format!("dates are read with {finding}")))
    }
}
