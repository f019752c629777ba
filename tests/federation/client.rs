//! A program takes part in a federation through the Rust API's `Client`.

use std::sync::mpsc::channel;

use orq_engine::ErrorKind::{Cancelled, Failed, Invalid, Refused};
use orq_engine::dataflow::{col, table};
use orq_engine::{Client, Event, Options, Rows, Scheme, Session, UploadMode, UploadOptions};

use super::cluster::{Cluster, JOIN, TOTAL};
use crate::api::{fails, rows};
use crate::support::options;

#[test]
fn a_program_uploads_queries_and_cancels() {
    let mut cluster = Cluster::loaded();
    let open = |member: &str, options| Client::open(cluster.path(&format!("f/{member}")), options);
    fails(open("study", options(Scheme::Rep4)), Invalid, "runs rep3");
    fails(open("nobody", Options::default()), Invalid, "no member's home");
    let mut north = open("north", Options::default()).unwrap();
    let mut study = open("study", Options::default()).unwrap();
    assert_eq!((study.name(), study.tables().len()), ("study", 2));
    assert_eq!(rows(study.run_with(&format!("{JOIN} WHERE name <> $1"), &["A'n".into()])), "3,60");
    let frame = table("claims").filter(col("cost").gt(15)).aggregate([], [col("cost").sum()]);
    assert_eq!(rows(study.run(&frame.sql().unwrap())), "90");
    assert!(study.explain(JOIN).unwrap()[0].bytes() > 0.0);
    fails(north.run(TOTAL), Refused, "north");

    let more = [vec![2.into(), 5.into()]];
    let mut upload = UploadOptions::default();
    fails(north.upload("claims", Rows::Values(&more), upload.clone()), Invalid, "replace");
    upload.mode = UploadMode::Append;
    upload.pad = Some(100_000);
    let canceller = north.canceller();
    north.on_event(move |event| {
        if matches!(event, Event::Sent { .. }) {
            canceller.cancel();
        }
    });
    fails(north.upload("claims", Rows::Values(&more), upload.clone()), Cancelled, "cancelled");
    north.on_event(drop);
    assert_eq!(north.upload("claims", Rows::Values(&more), upload), Ok(100_002));

    let (running, runs) = channel();
    let canceller = study.canceller();
    study.on_event(move |event| {
        if matches!(event, Event::Progress { .. }) {
            _ = running.send(());
        }
    });
    let other = std::thread::spawn(move || {
        runs.recv().unwrap();
        canceller.cancel();
    });
    let slow = "SELECT count(DISTINCT person * cost), count(DISTINCT person - cost) FROM claims; SELECT 1";
    fails(study.run(slow), Cancelled, "cancelled");
    other.join().unwrap();
    assert_eq!(north.withdraw("claims"), Ok(100_002));
    assert_eq!(rows(study.run(TOTAL)), "2,70");

    let status = study.status();
    assert_eq!((status.failure, status.uploads.len()), (None, 3));
    cluster.kill("party1");
    assert_eq!(Vec::from_iter(study.status().parties.iter().map(|party| party.is_reachable)), [true, false, true]);
    fails(study.run(TOTAL), Failed, "party1");
}
