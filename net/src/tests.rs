//! Tests that need the inside: the frames, a faulty peer, what a link holds, and a certificate without its key.

use std::net::Ipv4Addr;
use std::time::{Duration, SystemTime};

use orq_error::NetError;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use tokio::io::AsyncReadExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::rustls::{HandshakeKind, ProtocolVersion};

use crate::credit::{LINK_WINDOW, STREAM_WINDOW, charge};
use crate::frame::{Frame, HEADER, MAX_CLOCK, MAX_MESSAGE, MAX_PAYLOAD};
use crate::outbox::Outbox;
use crate::*;

static ZEROS: [u8; MAX_PAYLOAD] = [0; MAX_PAYLOAD];

fn lane(lane: u32) -> StreamId {
    StreamId { job: 1, shard: 0, lane }
}

fn encoded<'a>(frames: impl IntoIterator<Item = Frame<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    for frame in frames {
        frame.encode(&mut bytes);
    }
    bytes
}

fn first(stream: StreamId, length: usize) -> Frame<'static> {
    Frame::First { stream, clock: 1, length, payload: &ZEROS[..length.min(MAX_PAYLOAD)] }
}

/// Well-formed frames in any order, on few enough streams to meet each other.
fn any_frame() -> impl Strategy<Value = Frame<'static>> {
    let number = prop_oneof![0..4usize, MAX_PAYLOAD - 1..MAX_PAYLOAD + 3, Just(MAX_MESSAGE as usize)];
    (0..11, 0..2u64, 0..2u32, number).prop_map(|(kind, job, lane, number)| {
        let stream = StreamId { job, shard: 0, lane };
        match kind {
            0..3 => first(stream, number),
            3..6 => Frame::More { stream, payload: &ZEROS[..number.min(MAX_PAYLOAD)] },
            6 => Frame::Credit { stream, amount: number },
            7 => Frame::Abort { job, reason: "no" },
            8 => Frame::Promise { stream, messages: number },
            9 => Frame::Heartbeat,
            _ => Frame::Goodbye,
        }
    })
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: 1000, ..Config::default() })]

    #[test]
    fn arbitrary_bytes_never_panic_the_decoder(bytes in vec(prop_oneof![Just(0u8), any::<u8>()], 0..200)) {
        if let Ok(Some((_, rest))) = Frame::decode(&bytes) {
            prop_assert!(rest.len() + HEADER <= bytes.len());
        }
        let meshes = memory(2);
        prop_assert!(meshes[0].link(1).unwrap().read(&bytes) <= bytes.len());
    }

    #[test]
    fn a_frame_decodes_when_whole_and_not_before(
        (job, shard, lane) in any::<(u64, u16, u32)>(),
        clock in 0..=MAX_CLOCK,
        length in prop_oneof![0..100usize, 0..=MAX_MESSAGE as usize],
        cut in any::<prop::sample::Index>(),
    ) {
        let payload = &ZEROS[..length.min(MAX_PAYLOAD)];
        let frame = Frame::First { stream: StreamId { job, shard, lane }, clock, length, payload };
        let bytes = encoded([frame]);
        prop_assert!(Frame::decode(&bytes) == Ok(Some((frame, &[][..]))));
        prop_assert!(Frame::decode(&bytes[..cut.index(bytes.len())]) == Ok(None));
    }
}

#[test]
fn frames_in_any_order_neither_panic_nor_hang_a_link() {
    let config = Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, cases: 1000, ..Config::default() };
    proptest!(config, |(frames in vec(any_frame(), 0..8))| {
        let meshes = memory(2);
        meshes[0].stream(lane(0)).send(1, vec![0; 3]).unwrap();
        let link = meshes[0].link(1).unwrap();
        link.read(&encoded(frames));
        link.lose("the test is over");
        let mut stream = meshes[0].stream(lane(0));
        prop_assert!((0..9).any(|_| stream.receive_at_most(1, 1 << 20).is_err()));
    });
}

impl std::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:?}", &encoded([*self])[..HEADER])
    }
}

#[test]
fn framed_length_is_what_the_outbox_writes() {
    for length in [0, 1, MAX_PAYLOAD - 1, MAX_PAYLOAD, MAX_PAYLOAD + 1, 5 * MAX_PAYLOAD, 1_000_000] {
        let mut outbox = Outbox::default();
        outbox.push(lane(0), 1, vec![0; length]);
        let batches = std::iter::repeat_with(|| {
            let mut batch = Vec::new();
            outbox.fill(&mut batch, |_| ());
            batch.len() as u64
        });
        assert_eq!(batches.take_while(|&bytes| bytes > 0).sum::<u64>(), framed_length(length));
    }
}

/// Returns what member 0 makes of these frames from member 1.
fn fault<'a>(frames: impl IntoIterator<Item = Frame<'a>>) -> String {
    let meshes = memory(2);
    let link = meshes[0].link(1).unwrap();
    for frame in frames {
        _ = link.read(&encoded([frame]));
    }
    link.lose("no fault");
    match meshes[0].stream(lane(u32::MAX)).receive(1, 0) {
        Err(NetError::Protocol { peer: 1, fault }) => fault,
        other => format!("{other:?}"),
    }
}

#[test]
fn a_peer_that_ignores_credit_is_cut_off() {
    let fitting = STREAM_WINDOW / charge(0);
    assert!(fault((0..fitting).map(|_| first(lane(0), 0))).contains("no fault"));
    assert_eq!(fault((0..=fitting).map(|_| first(lane(0), 0))), "it sent more than a stream's credit");

    let unknown_job = |job| first(StreamId { job: job as u64, shard: 0, lane: 0 }, MAX_PAYLOAD);
    assert_eq!(fault((0..=LINK_WINDOW / charge(MAX_PAYLOAD)).map(unknown_job)), "it sent more than the link's credit");
}

#[test]
fn frames_that_contradict_each_other_are_faults() {
    let stream = lane(0);
    let long = MAX_PAYLOAD + 1;
    assert_eq!(fault([first(stream, long), first(stream, 1)]), "it began a message inside another");
    assert_eq!(
        fault([first(stream, long), Frame::More { stream, payload: &[0, 0] }]),
        "a frame does not fit its message"
    );
    assert_eq!(fault([Frame::Credit { stream, amount: 1 }]), "it returned credit that it did not owe");
    let promises = (0..70_000).map(|number| Frame::Promise { stream: lane(number), messages: 1 });
    assert_eq!(fault(promises), "it promised no messages, or too many");
}

#[test]
fn dropped_streams_and_ended_jobs_leave_no_state() {
    let meshes = memory(2);
    for job in 0..3000 {
        let id = |lane| StreamId { job, shard: 0, lane };
        for lane in 0..4 {
            meshes[0].stream(id(lane)).send(1, vec![1; 10]).unwrap();
        }
        meshes[1].stream(id(0)).receive(0, 10).unwrap();
        if job % 2 == 0 {
            meshes[1].finish(job);
            meshes[0].stream(id(9)).send(1, vec![1; 10]).unwrap();
            meshes[0].finish(job);
        } else {
            meshes[1].abort(job, "enough");
        }
    }
    for (me, peer) in [(0, 1), (1, 0)] {
        // Credit goes back for 256 streams at a time.
        assert!(meshes[me].link(peer).unwrap().tracked_streams() < 256);
    }
}

type Handshakes = (Result<Connection, HandshakeError>, Result<(usize, Connection), HandshakeError>);

/// Each side is its identity and the certificates that it pins.
async fn handshake(client: (&Identity, &Identity), server: (&Identity, &[&Identity])) -> Handshakes {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
    let dialled = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let (answered, _) = listener.accept().await.unwrap();
    let pinned: Vec<_> = server.1.iter().map(|identity| identity.certificate().clone()).collect();
    tokio::join!(connect(dialled, client.0, client.1.certificate()), accept(answered, server.0, &pinned))
}

fn identities() -> [Identity; 3] {
    // One name for all, because names must count for nothing.
    [(); 3].map(|()| Identity::generate("member").unwrap())
}

#[tokio::test]
async fn pinned_members_meet_in_a_full_tls_13_handhandshake() {
    let [client, server, other] = &identities();
    let (dialled, answered) = handshake((client, server), (server, &[other, client])).await;
    assert_eq!(answered.unwrap().0, 1);
    let dialled = dialled.unwrap();
    assert_eq!(dialled.get_ref().1.protocol_version(), Some(ProtocolVersion::TLSv1_3));
    assert_eq!(dialled.get_ref().1.handshake_kind(), Some(HandshakeKind::Full));
}

#[tokio::test]
async fn a_wrong_certificate_is_refused_on_either_side() {
    let [client, server, other] = &identities();
    let not_pinned = HandshakeError::Unknown(Some(other.certificate().clone()));

    let (dialled, answered) = handshake((client, server), (other, &[client])).await;
    assert_eq!(dialled.unwrap_err(), not_pinned);
    assert_eq!(answered.unwrap_err(), HandshakeError::WeAreUnknown);

    let (dialled, answered) = handshake((other, server), (server, &[client])).await;
    assert_eq!(answered.unwrap_err(), not_pinned);
    assert_eq!(HandshakeError::from(dialled.unwrap().read_u8().await.unwrap_err()), HandshakeError::WeAreUnknown);
}

#[tokio::test]
async fn an_expired_certificate_is_refused_on_either_side() {
    let [valid, ..] = &identities();
    let (key, certificate) = generate_key("old", SystemTime::now() - Duration::from_secs(5)).unwrap();
    let old = &Identity::from_pem(&key, certificate.clone()).unwrap();

    let (dialled, answered) = handshake((valid, old), (old, &[valid])).await;
    assert_eq!(dialled.unwrap_err(), HandshakeError::Expired(certificate.clone()));
    assert_eq!(answered.unwrap_err(), HandshakeError::WeAreExpired);

    let (dialled, answered) = handshake((old, valid), (valid, &[old])).await;
    assert_eq!(answered.unwrap_err(), HandshakeError::Expired(certificate));
    assert_eq!(HandshakeError::from(dialled.unwrap().read_u8().await.unwrap_err()), HandshakeError::WeAreExpired);
}

#[tokio::test]
async fn a_certificate_without_its_key_is_refused_on_either_side() {
    let [client, server, other] = &identities();
    let (dialled, _) = handshake((client, server), (&server.signing_as(other), &[client])).await;
    assert_eq!(dialled.unwrap_err(), HandshakeError::WithoutKey(server.certificate().clone()));
    let (_, answered) = handshake((&client.signing_as(other), server), (server, &[client])).await;
    assert_eq!(answered.unwrap_err(), HandshakeError::WithoutKey(client.certificate().clone()));
}

#[test]
fn a_damaged_certificate_never_panics_its_reader() {
    let der = identities()[0].certificate().der().to_vec();
    for at in 0..der.len() {
        assert_eq!(Certificate::from_der(&der[..at]), None);
        for byte in [0, 1, b'9', 0x7f, 0x81, 0x82, 0xff] {
            let mut damaged = der.clone();
            damaged[at] = byte;
            assert!(Certificate::from_der(&damaged).is_none_or(|certificate| certificate.der() == damaged));
        }
    }
}

#[test]
fn a_narrow_link_holds_one_streams_credit() {
    let meshes = memory(2);
    let link = meshes[0].link(1).unwrap();
    link.limit_to_one_stream();
    let fitting = (STREAM_WINDOW / charge(MAX_PAYLOAD)) as u32;
    link.read(&encoded((0..fitting).map(|number| first(lane(number), MAX_PAYLOAD))));
    assert_eq!(meshes[0].check(1), Ok(()));
    link.read(&encoded([first(lane(fitting), MAX_PAYLOAD)]));
    assert!(matches!(meshes[0].check(1), Err(NetError::Protocol { peer: 1, .. })));
}
