//! What an analyst may choose of a plan.

use std::fmt;
use std::str::FromStr;

use orq_cost::Network;
use orq_policy::Epsilon;

use crate::rewrite::Rule;

/// Which sorting algorithms a plan may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum SortChoice {
    /// The cheapest for each sort.
    #[default]
    Auto,
    /// Shuffle, then quicksort. Its traffic depends on the shuffle, and on no value.
    Quick,
    /// Radix sort, whose traffic follows from public facts alone.
    Radix,
    /// A sorting network, whose traffic follows from public facts alone.
    Network,
}

const SORT_NAMES: [(SortChoice, &str); 4] = [
    (SortChoice::Auto, "auto"),
    (SortChoice::Quick, "quick"),
    (SortChoice::Radix, "radix"),
    (SortChoice::Network, "network"),
];

impl FromStr for SortChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<SortChoice, String> {
        match SORT_NAMES.iter().find(|(_, name)| text.eq_ignore_ascii_case(name)) {
            Some((choice, _)) => Ok(*choice),
            None => Err(format!("`{text}` is no sort: write auto, quick, radix or network")),
        }
    }
}

impl fmt::Display for SortChoice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (_, name) in SORT_NAMES.iter().filter(|(choice, _)| choice == self) {
            f.write_str(name)?;
        }
        Ok(())
    }
}

/// What an analyst may choose.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// Plans are priced for this network.
    pub network: Network,
    pub sort: SortChoice,
    /// The analyst's bound on the rows of a join that has no public one.
    pub max_join_rows: Option<usize>,
    /// A noisy query spends this much, which must not be more than the owners' rules say.
    pub epsilon: Option<Epsilon>,
    /// In a noisy query so many rows of each person count, in place of what the owners' rules say.
    pub max_rows_per_person: Option<u32>,
    /// A query is refused while an owner that is granted `INSERT` by name has none of the rows that it asks for.
    pub require_all_owners: bool,
    /// The optimiser leaves these rules out.
    pub disabled: Vec<Rule>,
}

impl Options {
    /// The options for links that may have been measured.
    pub fn on_links(&self, measured: Option<Network>) -> Options {
        Options { network: self.network.or_measured(measured), ..self.clone() }
    }
}
