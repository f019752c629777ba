//! No bytes from a peer panic a decoder.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::*;
use crate::federation::config::parse_schema;
use crate::federation::facts::MemoryLimit;

fn decode_as_everything(bytes: &[u8]) {
    _ = (decode::<Greeting>(bytes), decode::<Hello>(bytes), decode::<Reply>(bytes), decode::<orq_error::Result>(bytes));
    if let Some(Envelope { request: Request::Query(query_request, _), .. }) = decode(bytes) {
        let schema = parse_schema("CREATE TABLE t (a INTEGER)", 8).unwrap();
        _ = query_request.task(orq_mpc::Scheme::Rep3, &schema, &Default::default(), "study", true);
    }
}

fn samples() -> [Vec<u8>; 3] {
    let query_request = QueryRequest::new("SET max_join_rows = 5; SELECT 1", 1, &orq_planner::Options::default(), 0);
    let in_blocks = Some(BlockOffer { blocks: 3, certificate: String::new() });
    let offer = UploadOffer {
        table: "claims".into(),
        mode: UploadMode::Append,
        partitions: Vec::new(),
        rows: 70_000,
        padded: true,
        live: false,
        in_blocks,
    };
    let envelope = |request| encode(&Envelope { nonce: Id::ZERO, request });
    let failure = encode(&Reply::Failed(Error::refused("no").told_by("party0")));
    [envelope(Request::Query(query_request, RunMode::Detached)), envelope(Request::Upload(offer)), failure]
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 2000, ..Config::default() })]

    #[test]
    fn arbitrary_bytes_never_panic(bytes in vec(prop_oneof![0..12u8, Just(16), Just(0xff), any::<u8>()], 0..120)) {
        decode_as_everything(&bytes);
    }

    #[test]
    fn damaged_messages_never_panic(sample in 0..3usize, edits in vec(any::<(Index, u8)>(), 1..4)) {
        let mut bytes = samples()[sample].clone();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        decode_as_everything(&bytes);
    }
}

#[test]
fn a_message_is_neither_cut_nor_extended() {
    let [query, ..] = samples();
    assert!(decode::<Envelope>(&query).is_some());
    assert!((0..query.len()).all(|length| decode::<Envelope>(&query[..length]).is_none()));
    assert!(decode::<Envelope>(&[&query[..], &[0]].concat()).is_none());
}

#[test]
fn a_partys_text_cannot_steer_a_terminal() {
    let error = Error::failed("a\x1b[2Jb\nc").told_by("party0");
    assert_eq!(error.to_string(), "party0: a\\u{1b}[2Jb\nc");
}

#[test]
fn a_memory_limit_is_stored_as_a_pair() {
    let stored = r#"[1000,"party1"]"#;
    let limit = MemoryLimit { bytes: 1000, party: "party1".into() };
    assert_eq!(serde_json::to_string(&limit).unwrap(), stored);
    assert_eq!(serde_json::from_str::<MemoryLimit>(stored).unwrap(), limit);
    assert_eq!(encode(&limit), encode(&(1000u64, "party1")));
}
