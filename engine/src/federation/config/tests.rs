//! No `federation.toml` panics its reader, and the fingerprint follows what the file means.

use std::sync::LazyLock;

use orq_mpc::Scheme;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::{FILE_NAME, Federation};
use crate::federation::files::read_text;
use crate::federation::trial::Trial;

static TEXT: LazyLock<String> = LazyLock::new(|| {
    let folder = tempfile::tempdir().unwrap();
    let names = ["north".to_owned()];
    let schema_sql = "CREATE TABLE t (x INTEGER CHECK (x > 0))";
    let trial =
        Trial { scheme: Scheme::Two, schema_sql, text_bytes: 8, owners: &names, analysts: &names, base_port: 7400 };
    trial.create(folder.path()).unwrap();
    read_text(&folder.path().join("north").join(FILE_NAME)).unwrap()
});

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 300, ..Config::default() })]

    #[test]
    fn a_damaged_file_never_panics(edits in vec((any::<Index>(), 9..127u8), 1..3)) {
        let mut bytes = TEXT.clone().into_bytes();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        if let Ok(federation) = Federation::parse(std::str::from_utf8(&bytes).unwrap()) {
            prop_assert_eq!(federation.fingerprint().len(), 47);
        }
    }
}

#[test]
fn the_fingerprint_covers_every_term_and_no_layout() {
    let with = |from: &str, to: &str| {
        assert!(TEXT.contains(from), "{from}");
        Federation::parse(&TEXT.replace(from, to)).map(|federation| federation.fingerprint())
    };
    let same = with("CREATE TABLE", "create /* ours */ table").unwrap();
    assert_eq!(with("timeout_seconds = 20", "# The default will do.").unwrap(), same);
    for (from, to) in [
        ("\"two\"", "\"rep3\""),
        ("timeout_seconds = 20", "timeout_seconds = 21"),
        ("max_key_collisions = 10", "max_key_collisions = 11"),
        ("text_bytes = 8", "text_bytes = 9"),
        ("x > 0", "x > 1"),
        (":7401", ":7402"),
        (", \"analyst\"", ""),
    ] {
        assert_ne!(with(from, to).unwrap(), same, "{to}");
    }
    assert!(with("max_key_collisions = 10", "max_key_collisions = 0").is_err());
}
