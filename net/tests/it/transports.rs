//! What only one transport has.

use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use orq_error::NetError;
use orq_net::{Mesh, Tapped, Watch, loopback, memory_with_tap};
use tokio::runtime::{Builder, Runtime};

use crate::{lane, pattern};

#[test]
fn a_tap_records_and_tampers() {
    let seen = Arc::new(Mutex::new(Vec::new()));
    let record = seen.clone();
    let tap = move |tapped: Tapped<'_>| {
        record.lock().unwrap().push((tapped.from, tapped.to, tapped.stream, tapped.message.clone()));
        tapped.message[0] ^= 1;
    };
    let meshes = memory_with_tap(2, Arc::new(tap));
    meshes[1].stream(lane(3)).send(0, vec![6, 6]).unwrap();
    assert_eq!(meshes[0].stream(lane(3)).receive(1, 2), Ok(vec![7, 6]));
    assert_eq!(*seen.lock().unwrap(), [(1, 0, lane(3), vec![6, 6])]);
}

#[test]
fn clients_are_linked_to_parties_only() {
    let meshes = loopback(3, 2).unwrap();
    for (from, to) in (0..5).flat_map(|from| (0..6).map(move |to| (from, to))) {
        let sent = meshes[from].stream(lane(0)).send(to, vec![from as u8]);
        if from != to && from.min(to) < 3 && to < 5 {
            assert_eq!(meshes[to].stream(lane(0)).receive(from, 1), Ok(vec![from as u8]));
        } else {
            assert_eq!(sent, Err(NetError::NoLink { peer: to }));
        }
    }
}

#[test]
fn loopback_meshes_may_be_dropped_in_async_code() {
    let meshes = loopback(2, 0).unwrap();
    let runtime = runtime();
    assert!(runtime.block_on(runtime.spawn(async move { drop(meshes) })).is_ok());
}

fn runtime() -> Runtime {
    Builder::new_multi_thread().worker_threads(1).enable_time().build().unwrap()
}

#[test]
fn frames_survive_a_connection_that_splits_them_anywhere() {
    let runtime = runtime();
    let (near, far) = tokio::io::duplex(7);
    let mut a = Mesh::over(0, vec![(1, near)], runtime.handle()).stream(lane(0));
    let mut b = Mesh::over(1, vec![(0, far)], runtime.handle()).stream(lane(0));
    for length in [0, 3, 70_000, 1] {
        a.send(1, pattern(1, length)).unwrap();
        assert!(b.receive(0, length).unwrap() == pattern(1, length));
    }
}

#[test]
fn a_broken_connection_or_a_stopped_runtime_fails_blocked_calls() {
    let runtime = runtime();
    let (near_1, far_1) = tokio::io::duplex(64);
    let (near_2, _far_2) = tokio::io::duplex(64);
    let mesh = Mesh::over(0, vec![(1, near_1), (2, near_2)], runtime.handle());
    let [from_1, from_2] = [1, 2].map(|peer| {
        let mut stream = mesh.stream(lane(0));
        thread::spawn(move || stream.receive(peer, 1))
    });
    drop(far_1);
    assert!(matches!(from_1.join().unwrap(), Err(NetError::Lost { peer: 1, .. })));
    drop(runtime);
    assert!(matches!(from_2.join().unwrap(), Err(NetError::Lost { peer: 2, .. })));
}

#[test]
fn heartbeats_tell_a_slow_peer_from_a_dead_one() {
    let runtime = runtime();
    let watch = Watch { timeout: Duration::from_millis(200), one_stream: false, keep: None };
    let (to_slow, slow) = tokio::io::duplex(1024);
    let (to_dead, _dead) = tokio::io::duplex(1024);
    let mesh = Mesh::watched(0, vec![(1, to_slow), (2, to_dead)], runtime.handle(), watch.clone());
    let slow = Mesh::watched(1, vec![(0, slow)], runtime.handle(), watch.clone());
    assert!(matches!(mesh.stream(lane(0)).receive(2, 1), Err(NetError::Silent { peer: 2, .. })));
    thread::sleep(2 * watch.timeout);
    slow.stream(lane(0)).send(0, vec![5]).unwrap();
    assert_eq!(mesh.stream(lane(0)).receive(1, 1), Ok(vec![5]));
}
