//! The texts of the example queries.

/// Pairs each name with the text of the file of that name in one of the crate's folders.
macro_rules! include_queries {
    ($folder:literal: $($name:literal,)*) => {
        &[$(($name, include_str!(concat!("../", $folder, "/", $name, ".sql"))),)*]
    };
}
pub(crate) use include_queries;

/// Each query's name and text.
pub const QUERIES: &[(&str, &str)] = include_queries! {
    "queries":
    "comorbidity",
    "recurring-infection",
    "treated-after-diagnosis",
    "password-reuse",
    "disputed-scores",
    "market-concentration",
    "payout-by-chapter",
    "registered-patients",
    "shared-patients",
    "prescriptions-by-illness",
    "scores-by-postcode",
    "groups-from-both-sides",
    "later-prescriptions",
    "prescriptions-within-a-week",
    "widest-products",
    "strictly-inside",
    "coverage-by-postcode",
};
