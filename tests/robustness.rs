//! No bytes given as SQL, a schema or a file cause a panic: each gets an answer, or an error that blames the input.

use std::fs;

use orq_engine::{Engine, Error, ErrorKind, Scheme};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

use crate::support::{example_file, options, root};

/// Each of these tokens can send the parser or the binder down another path.
const TOKENS: &str = "( ) , ; . * + - / % || :: = < >= ' \" 0 1 -1 0.5 1e400 99999999999999999999 '' 'x' '2024-02-30' NULL \
    TRUE NOT AND OR IN IS AS ON BY ALL ANY SELECT DISTINCT FROM WHERE GROUP ORDER HAVING LIMIT OFFSET UNION EXCEPT JOIN \
    LEFT FULL LATERAL USING OVER ROWS RANGE PRECEDING FILTER CASE WHEN END BETWEEN LIKE EXISTS INTERVAL DATE TEXT \
    DECIMAL(38,38) VARCHAR(0) BOOLEAN CHECK PRIMARY KEY UNIQUE staff teams id role pay hired remote count(*) sum avg \
    max rank() lag round power substring é \u{0} \u{202e}";

fn config(cases: u32) -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |cases| cases.parse().unwrap());
    ProptestConfig { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..ProptestConfig::default() }
}

/// Generates one of the texts with a few words dropped, inserted or replaced.
fn reworded(texts: Vec<String>) -> impl Strategy<Value = String> {
    let edit = (any::<Index>(), 0..4, select(Vec::from_iter(TOKENS.split(' '))));
    (select(texts), prop::collection::vec(edit, 1..3)).prop_map(|(text, edits)| {
        let spaced = text.replace('(', " ( ").replace(')', " ) ").replace(',', " , ");
        let mut words = Vec::from_iter(spaced.split(' ').filter(|word| !word.is_empty()));
        for (place, kind, token) in edits {
            let at = place.index(words.len());
            match kind {
                0 if words.len() > 1 => {
                    words.remove(at);
                }
                1 => words.insert(at, token),
                _ => words[at] = token,
            }
        }
        words.join(" ")
    })
}

/// Generates copies of the bytes in which a few are changed, and which may be cut short.
fn damaged(bytes: Vec<u8>) -> impl Strategy<Value = Vec<u8>> {
    let byte = prop_oneof![any::<u8>(), select(&b"\",;\t\r\n\0-.e9"[..])];
    let edits = prop::collection::vec((any::<Index>(), byte), 1..6);
    let cut = prop::option::weighted(0.2, any::<Index>());
    (edits, cut).prop_map(move |(edits, cut)| {
        let mut changed = bytes.clone();
        for (place, byte) in edits {
            changed[place.index(bytes.len())] = byte;
        }
        if let Some(cut) = cut {
            changed.truncate(cut.index(bytes.len()));
        }
        changed
    })
}

fn engine(schema: &str) -> Result<Engine, Error> {
    let mut engine = Engine::new(schema, options(Scheme::Clear))?;
    engine.over(orq_net::memory(2));
    engine.use_folder(root().join("examples"));
    Ok(engine)
}

/// Accepts only a success or an error that blames the input. A panic inside a party comes back as another kind.
fn blames_the_input<T>(outcome: Result<T, Error>) -> Result<(), TestCaseError> {
    let Err(error) = outcome else { return Ok(()) };
    prop_assert!(matches!(error.kind(), ErrorKind::Invalid | ErrorKind::Refused), "{error}");
    prop_assert!(!error.to_string().contains(|c| c != '\n' && orq_error::steers_terminal(c)), "{error:?}");
    Ok(())
}

fn staff_files() -> impl Strategy<Value = (&'static str, Vec<u8>)> {
    let answer = engine(&example_file("schema.sql")).unwrap().run("SELECT * FROM staff ORDER BY id").unwrap().remove(0);
    let columns = Vec::from_iter(answer.columns.iter().map(|column| (column.name.clone(), column.ty)));
    let folder = tempfile::tempdir().unwrap();
    let files = ["staff.csv", "staff.tsv", "staff.parquet", "staff.xlsx"].map(|name| {
        let path = folder.path().join(name);
        orq_export::write_file(&path, &columns, orq_export::Rows::Whole(&answer.rows), false).unwrap();
        (name, fs::read(path).unwrap())
    });
    select(files.to_vec()).prop_flat_map(|(name, bytes)| {
        (Just(name), prop_oneof![9 => damaged(bytes), 1 => prop::collection::vec(any::<u8>(), 0..200)])
    })
}

proptest! {
    #![proptest_config(config(600))]

    #[test]
    fn any_sql(sql in prop_oneof![9 => reworded(crate::docs::example_queries()), 1 => any::<String>()]) {
        blames_the_input(engine(&example_file("schema.sql")).unwrap().run(&sql))?;
    }

    #[test]
    fn any_schema(schema in prop_oneof![9 => reworded(vec![example_file("schema.sql")]), 1 => any::<String>()]) {
        blames_the_input(engine(&schema).and_then(|mut engine| engine.run("SELECT * FROM staff, teams")))?;
    }

    #[test]
    fn any_file((name, bytes) in staff_files()) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join(name);
        fs::write(&path, bytes).unwrap();
        let mut engine = engine(&example_file("schema.sql")).unwrap();
        engine.use_folder(folder.path());
        blames_the_input(engine.run("SELECT max(role), sum(pay), min(hired) FROM staff"))?;
        blames_the_input(engine.validate("staff", &path))?;
        blames_the_input(orq_ingest::infer(&path, &Default::default(), true).map_err(Error::from))?;
    }
}
