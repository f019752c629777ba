//! No file, however damaged, is taken for a whole one or panics its reader.

use std::fs;
use std::path::Path;

use orq_engine::federation::config::Draft;
use orq_engine::federation::id::JobId;
use orq_engine::federation::units::DAY;
use orq_engine::federation::wire::{JobInfo, JobState};
use orq_error::Error;
use orq_mpc::blocks::Space;
use orq_mpc::{Permutation, Scheme};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

use super::checksummed::ChecksummedFile;
use super::manifest::Manifest;
use super::permutations::DiskUsage;
use super::results::ResultStore;
use super::{Store, StoreOptions};

fn file_bytes(name: &str, payload: &[u8]) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    ChecksummedFile::new(folder.path(), name).write(payload).unwrap();
    fs::read(folder.path().join(name)).unwrap()
}

fn payload_of(name: &str, bytes: &[u8]) -> Option<Vec<u8>> {
    ChecksummedFile::new(Path::new("store"), name).read_from(bytes, bytes.len() as u64).ok()
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 100, ..Config::default() })]

    #[test]
    fn arbitrary_bytes_are_no_file_of_the_store(bytes in vec(any::<u8>(), 0..200)) {
        prop_assert_eq!(payload_of("manifest", &bytes), None);
        prop_assert_eq!(payload_of("manifest", &[b"ORQS\x01\0\0\0", &bytes[..]].concat()), None);
    }

    #[test]
    fn any_flip_cut_or_move_is_noticed(payload in vec(any::<u8>(), 0..100), at in any::<Index>(), bit in 0..8u8) {
        let mut bytes = file_bytes("0.codes", &payload);
        let at = at.index(bytes.len());
        prop_assert_eq!(payload_of("0.codes", &bytes), Some(payload));
        prop_assert_eq!(payload_of("1.codes", &bytes), None);
        prop_assert_eq!(payload_of("0.codes", &bytes[..at]), None);
        bytes[at] ^= 1 << bit;
        prop_assert_eq!(payload_of("0.codes", &bytes), None);
    }

    #[test]
    fn arbitrary_contents_under_a_right_checksum_are_refused_or_dropped(payload in vec(any::<u8>(), 0..60)) {
        let folder = tempfile::tempdir().unwrap();
        let draft = Draft::new(Scheme::Rep3, "CREATE TABLE t (x DATE)", 8);
        let (federation, _) = draft.unwrap().check().unwrap();
        let options = StoreOptions { permutation_bytes: 1 << 20, result_life: DAY, discard_unlisted: false };
        let open_with = |name: &str| {
            let file = ChecksummedFile::new(folder.path(), name);
            fs::create_dir_all(file.path.parent().unwrap()).unwrap();
            file.write(&payload).unwrap();
            Store::open(folder.path(), &federation, 0, &options)
        };
        let usage = open_with("permutations/a/label").unwrap().permutations.usage();
        prop_assert_eq!(usage, DiskUsage { count: 0, bytes: 0 });
        prop_assert!(open_with("results/a/record").unwrap().results.list().is_empty());
        prop_assert!(open_with("manifest").is_err());
        prop_assert!(Permutation::read(&payload, &Space::UNLIMITED).is_err());
    }

    #[test]
    fn a_manifest_with_any_byte_changed_is_refused_or_differs(at in any::<Index>(), byte in any::<u8>()) {
        let whole = serde_json::to_vec(&Manifest::empty()).unwrap();
        let mut changed = whole.clone();
        let at = at.index(whole.len());
        changed[at] = byte;
        let same = serde_json::from_slice(&changed).is_ok_and(|read: Manifest| read == Manifest::empty());
        prop_assert_eq!(same, changed == whole);
    }
}

#[test]
fn a_result_expires_by_no_single_clock() {
    const NOW: u64 = 1_800_000_000;
    const LATER: u64 = NOW + 2 * DAY.as_secs();
    for parties in 2..=4 {
        let folder = tempfile::tempdir().unwrap();
        let open = || ResultStore::open(ChecksummedFile::new(folder.path(), "results"), DAY).unwrap();
        let clocks_with = |odd: u64, others: u64| {
            let mut times = vec![others; parties - 1];
            times.push(odd);
            times.sort_unstable();
            times
        };
        let info =
            JobInfo { id: JobId::ZERO, member: "study".into(), what: "".into(), started: 0, state: JobState::Done };
        let results = open();
        results.set_clocks(&clocks_with(0, NOW));
        results.keep(info, Err(Error::failed("it failed")), &[]).unwrap();

        let results = open();
        assert_eq!(results.list().len(), 1);
        results.set_clocks(&clocks_with(LATER, NOW));
        assert_eq!(results.list().len(), 1);
        results.set_clocks(&clocks_with(LATER, LATER));
        assert!(results.list().is_empty() && open().list().is_empty());
    }
}

#[test]
fn a_later_format_is_named() {
    let mut bytes = b"ORQS\x02\0\0\0".to_vec();
    bytes.extend(blake3::hash(&[b"seat\0", &bytes[..]].concat()).as_bytes());
    let error = ChecksummedFile::new(Path::new("store"), "seat").read_from(&bytes[..], bytes.len() as u64).unwrap_err();
    assert_eq!(error.to_string(), "store/seat has format version 2, and this release reads version 1");
}
