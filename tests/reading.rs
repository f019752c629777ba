//! An owner that reads its file in batches gives the same answers and messages as one that reads it whole.

use std::fs;
use std::path::Path;

use orq_engine::{Engine, ErrorKind, Options, Result, Rows, Value};

use crate::api::fails;

/// The key and the reference stay whole, and the other columns are spooled.
const SCHEMA: &str = "CREATE TABLE t (
    id INTEGER PRIMARY KEY, boss INTEGER REFERENCES t, note VARCHAR(12), kind TEXT CHECK (kind IN ('a', 'b', 'c')),
    pay DECIMAL(8,2), low SMALLINT NOT NULL, high SMALLINT NOT NULL, CHECK (low <= high));";
const QUERIES: [&str; 3] = [
    "SELECT count(*), count(pay), sum(pay), sum(low) FROM t",
    "SELECT * FROM t ORDER BY id",
    "SELECT b.kind, sum(a.pay) FROM t a JOIN t b ON a.boss = b.id GROUP BY b.kind ORDER BY b.kind",
];

/// Some rows take two lines, so that a row's line is not its number. A changed row stands in the place of its own.
fn file(rows: usize, changes: &[(usize, &str)]) -> String {
    let mut text = "id;boss;note;kind;pay;low;high\n".to_owned();
    for id in 0..rows {
        let note = ["", "\"two\nlines\"", "né", "twelve bytes", "x"][id % 5];
        let kind = ["a", "b", "c", ""][id % 4];
        let pay = if id % 7 == 0 { String::new() } else { (id as i64 * 3 - 200).to_string() };
        match changes.iter().find(|(row, _)| *row == id) {
            Some((_, changed)) => text += changed,
            None => text += &format!("{id};{};{note};{kind};{pay};-{};{}", id / 9, id % 11, id % 13),
        }
        text.push('\n');
    }
    text
}

/// Gives files with faults in later batches, each with words of its message.
fn faulty_files() -> [(String, &'static str); 5] {
    let unchecked = (150, "150;1;;a;1;9;2");
    [
        (file(300, &[unchecked, (280, "280;1;;a;1;8;2")]), "line 182: CHECK (low <= high) fails for low = 9, high = 2"),
        (file(300, &[(128, "128;1;;a;1;9;2")]), "line 156: CHECK"),
        (file(300, &[(299, "299;1;;a;1;9;2")]), "line 361: CHECK"),
        (file(300, &[unchecked, (200, "7;1;;a;1;1;2")]), "(id) = (7) must be unique, but is also on line 11"),
        (file(300, &[unchecked, (270, "270;1;;a;1;x;2")]), "line 326, column low"),
    ]
}

fn in_batches() -> Options {
    let mut options = Options::default();
    options.read.batch_rows = 64.try_into().ok();
    options
}

fn answers(mut run: impl FnMut(&str) -> Result<Vec<orq_engine::Answer>>) -> Result<Vec<Vec<Vec<Value>>>> {
    QUERIES.iter().map(|sql| Ok(run(sql)?.remove(0).rows)).collect()
}

/// Rows that are added are read whole.
fn read_whole(path: &Path) -> Result<Vec<Vec<Vec<Value>>>> {
    let mut engine = Engine::new(SCHEMA, Options::default())?;
    engine.add("t", "t", Rows::File(path))?;
    answers(|sql| engine.run(sql))
}

fn read_from(folder: &Path, options: Options) -> Result<Vec<Vec<Vec<Value>>>> {
    let mut engine = Engine::new(SCHEMA, options)?;
    engine.use_folder(folder);
    answers(|sql| engine.run(sql))
}

#[test]
fn an_engine_answers_as_on_whole_rows() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    // The decimal comma shows only in the last batch, so the file is read twice.
    let read_twice = file(300, &[(3, "3;1;;a;1,500;1;2"), (290, "290;1;;a;2,5;1;2")]);
    for text in [file(0, &[]), file(5, &[]), file(128, &[]), file(301, &[]), read_twice] {
        fs::write(&path, text).unwrap();
        let whole = read_whole(&path).unwrap();
        assert_eq!(read_from(folder.path(), in_batches()).unwrap(), whole);
        assert_eq!(read_from(folder.path(), Options::default()).unwrap(), whole);
    }
}

#[test]
fn an_engine_finds_the_same_fault_in_a_later_batch() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("t.csv");
    for (text, words) in faulty_files() {
        fs::write(&path, text).unwrap();
        let outcome = read_from(folder.path(), in_batches());
        assert_eq!(outcome, read_whole(&path));
        fails(outcome, ErrorKind::Invalid, words);
    }
}

#[test]
fn only_a_file_that_spills_needs_the_temporary_folder() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("t.csv"), file(300, &[])).unwrap();
    let without_folder = |mut options: Options| {
        options.temp_dir = Some(folder.path().join("nowhere"));
        read_from(folder.path(), options)
    };
    without_folder(Options::default()).unwrap();
    fails(without_folder(in_batches()), ErrorKind::Failed, "cannot make a temporary file in");
}

#[cfg(unix)]
mod uploads {
    use orq_engine::{Client, Session, UploadMode, UploadOptions};

    use super::*;
    use crate::federation::cluster::Cluster;

    fn upload(cluster: &Cluster, text: &str, pad: Option<usize>) -> Result<usize> {
        let path = cluster.path("t.csv");
        fs::write(&path, text).unwrap();
        let mut options = UploadOptions::default();
        options.mode = UploadMode::Replace;
        options.pad = pad;
        Client::open(cluster.path("f/north"), in_batches())?.upload("t", Rows::File(&path), options)
    }

    #[test]
    fn an_upload_answers_as_on_whole_rows() {
        let mut cluster = Cluster::made(SCHEMA, "rep3");
        cluster.start();
        let mut study = Client::open(cluster.path("f/study"), Options::default()).unwrap();
        // The last has numbers of more than one segment.
        for (rows, pad) in [(301, None), (301, Some(303)), (128, Some(517)), (5, Some(200)), (301, Some(66_001))] {
            assert_eq!(upload(&cluster, &file(rows, &[]), pad), Ok(pad.unwrap_or(rows)));
            assert_eq!(answers(|sql| study.run(sql)).unwrap(), read_whole(&cluster.path("t.csv")).unwrap());
        }
    }

    #[test]
    fn an_upload_is_refused_before_any_party_is_contacted() {
        // No party runs.
        let cluster = Cluster::made(&SCHEMA.replace("VARCHAR(12)", "VARCHAR(4000)"), "rep3");
        for (text, _) in faulty_files() {
            let error = upload(&cluster, &text, Some(1000)).unwrap_err();
            assert_eq!(error, read_whole(&cluster.path("t.csv")).unwrap_err());
        }
        fails(upload(&cluster, &file(300, &[]), Some(299)), ErrorKind::Invalid, "300 rows, which is more than --pad");
        fails(upload(&cluster, &file(300, &[]), Some(4_000_000_000)), ErrorKind::Refused, "TB of disk");
    }
}
