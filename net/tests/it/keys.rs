//! Keys and certificates as files, and signatures.

use std::time::{Duration, UNIX_EPOCH};

use orq_error::NetError;
use orq_net::{Certificate, Identity, generate_key};

#[test]
fn a_key_and_its_certificate_read_back() {
    // Certificates write a year in two digits until 2050.
    for seconds in [1_900_000_001, 3_000_000_059] {
        let expires = UNIX_EPOCH + Duration::from_secs(seconds);
        let (key, certificate) = generate_key("north", expires).unwrap();
        let read = Certificate::from_pem(&certificate.to_pem().replace('\n', "\r\n")).unwrap();
        assert_eq!((read.name(), read.expires()), ("north", expires));
        assert_eq!(Identity::from_pem(&key, read).unwrap().certificate(), &certificate);
    }
}

#[test]
fn files_that_are_mixed_up_are_refused() {
    let [(key, _), (_, other)] = ["north", "south"].map(|name| generate_key(name, UNIX_EPOCH).unwrap());
    assert!(Certificate::from_pem(&key).unwrap_err().to_string().contains("private key"));
    assert!(Certificate::from_pem(&other.to_pem().repeat(2)).is_err());
    assert!(Identity::from_pem(&other.to_pem(), other.clone()).is_err());
    let mismatch = NetError::Key("the key does not belong to the certificate");
    assert_eq!(Identity::from_pem(&key, other).unwrap_err(), mismatch);
}

#[test]
fn a_signature_holds_for_one_signer_purpose_and_message() {
    let [north, south] = ["north", "south"].map(|name| Identity::generate(name).unwrap());
    let signature = north.sign("policy", b"text").unwrap();
    assert!(north.certificate().verifies("policy", b"text", &signature));
    assert!(!south.certificate().verifies("policy", b"text", &signature));
    assert!(!north.certificate().verifies("policyt", b"ext", &signature));
    assert!(!north.certificate().verifies("policy", b"test", &signature));
}
