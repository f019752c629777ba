//! Messages arrive whole, in order and counted, whatever other streams do.

use std::thread;

use orq_error::NetError;
use orq_net::{Mesh, StreamId, framed_length};

use crate::{LARGE, in_a_ring, lane, over_both_transports, pattern};

over_both_transports!(
    messages_of_every_size_arrive_in_order,
    all_members_send_four_large_messages_at_once,
    a_sender_that_runs_ahead_waits_and_loses_nothing,
    slow_streams_block_no_other,
    streams_are_told_apart_by_job_shard_and_lane,
    a_reopened_lane_keeps_its_order,
    many_threads_share_a_link,
    the_clock_counts_the_longest_chain,
    a_wrong_length_is_the_peers_fault,
);

fn messages_of_every_size_arrive_in_order(meshes: [Mesh; 3]) {
    let lengths = [0, 1, 0, 65_535, 65_536, 65_537, 131_072, 5 * LARGE, 7];
    in_a_ring(&meshes, |mesh, next, previous| {
        let mut stream = mesh.stream(lane(0));
        for length in lengths {
            stream.send(next, pattern(mesh.me(), length)).unwrap();
            assert!(stream.receive(previous, length).unwrap() == pattern(previous, length));
        }
        assert_eq!(stream.bytes_sent(), lengths.map(framed_length).iter().sum::<u64>());
        assert_eq!(stream.clock(), lengths.len() as u64);
    });
}

fn all_members_send_four_large_messages_at_once(meshes: [Mesh; 3]) {
    in_a_ring(&meshes, |mesh, next, previous| {
        let mut stream = mesh.stream(lane(0));
        for peer in [next, previous] {
            for seed in 0..4 {
                stream.send(peer, pattern(seed, LARGE)).unwrap();
            }
        }
        for peer in [next, previous] {
            for seed in 0..4 {
                assert!(stream.receive(peer, LARGE).unwrap() == pattern(seed, LARGE));
            }
        }
    });
}

fn a_sender_that_runs_ahead_waits_and_loses_nothing([a, b, _]: [Mesh; 3]) {
    let length = |seed| if seed % 1000 == 999 { 1_000_000 } else { seed % 3 };
    let mut stream = a.stream(lane(0));
    let sender = thread::spawn(move || (0..30_000).try_for_each(|seed| stream.send(1, pattern(seed, length(seed)))));
    let mut stream = b.stream(lane(0));
    for seed in 0..30_000 {
        assert!(stream.receive_at_most(0, LARGE).unwrap() == pattern(seed, length(seed)));
    }
    sender.join().unwrap().unwrap();
}

fn slow_streams_block_no_other([a, b, _]: [Mesh; 3]) {
    // Together these would fill all that a link may hold.
    let slow = 1..=34;
    for number in slow.clone() {
        a.stream(lane(number)).send(1, vec![0; LARGE]).unwrap();
    }
    let mut sender = a.stream(lane(0));
    let mut receiver = b.stream(lane(0));
    for length in [1, LARGE, 0, 2, LARGE, 3] {
        sender.send(1, pattern(0, length)).unwrap();
        assert!(receiver.receive(0, length).unwrap() == pattern(0, length));
    }
    for number in slow.rev() {
        b.stream(lane(number)).receive(0, LARGE).unwrap();
    }
}

fn streams_are_told_apart_by_job_shard_and_lane([a, b, _]: [Mesh; 3]) {
    let base = lane(0);
    let ids = [base, StreamId { job: u64::MAX, ..base }, StreamId { shard: u16::MAX, ..base }, lane(u32::MAX)];
    for (seed, id) in ids.into_iter().enumerate() {
        a.stream(id).send(1, pattern(seed, 4)).unwrap();
    }
    for (seed, id) in ids.into_iter().enumerate().rev() {
        assert_eq!(b.stream(id).receive(0, 4), Ok(pattern(seed, 4)));
    }
}

fn a_reopened_lane_keeps_its_order(meshes: [Mesh; 3]) {
    in_a_ring(&meshes, |mesh, next, previous| {
        for turn in 0..3000 {
            let id = lane(turn as u32 % 700);
            mesh.stream(id).send(next, pattern(turn, 3000)).unwrap();
            mesh.stream(id).send(next, pattern(turn, 1)).unwrap();
            assert!(mesh.stream(id).receive(previous, 3000).unwrap() == pattern(turn, 3000));
            assert!(mesh.stream(id).receive(previous, 1).unwrap() == pattern(turn, 1));
        }
    });
}

fn many_threads_share_a_link(meshes: [Mesh; 3]) {
    in_a_ring(&meshes, |mesh, next, previous| {
        thread::scope(|scope| {
            for number in 0..8 {
                scope.spawn(move || {
                    let mut stream = mesh.stream(lane(number as u32));
                    for turn in 0..200 {
                        let length = 1 << ((turn * 7 + number) % 20);
                        stream.send(next, pattern(turn + number, length)).unwrap();
                        assert!(stream.receive(previous, length).unwrap() == pattern(turn + number, length));
                    }
                });
            }
        });
    });
}

fn the_clock_counts_the_longest_chain(meshes: [Mesh; 3]) {
    in_a_ring(&meshes, |mesh, next, previous| {
        let mut stream = mesh.stream(lane(0));
        for _ in 0..3 {
            stream.send(next, vec![0; 10]).unwrap();
        }
        assert_eq!(stream.clock(), 0);
        for _ in 0..3 {
            stream.receive(previous, 10).unwrap();
        }
        assert_eq!(stream.clock(), 1);

        let mut siblings = [stream.sibling(1), stream.sibling(2)];
        for (sibling, rounds) in siblings.iter_mut().zip([5, 2]) {
            assert_eq!((sibling.me(), sibling.bytes_sent(), sibling.clock()), (mesh.me(), 0, 1));
            for _ in 0..rounds {
                sibling.send(next, vec![0; 10]).unwrap();
                sibling.receive(previous, 10).unwrap();
            }
        }
        assert_eq!(siblings[1].id(), lane(2));
        for sibling in siblings {
            stream.absorb(sibling);
        }
        assert_eq!((stream.bytes_sent(), stream.clock()), (10 * (24 + 10), 6));
    });
}

fn a_wrong_length_is_the_peers_fault([a, b, _]: [Mesh; 3]) {
    let fault = |text: &str| Err(NetError::Protocol { peer: 0, fault: text.into() });
    a.stream(lane(0)).send(1, vec![0; 5]).unwrap();
    assert_eq!(b.stream(lane(0)).receive(0, 6), fault("it sent 5 bytes where 6 were expected"));
    a.stream(lane(1)).send(1, vec![0; LARGE]).unwrap();
    assert_eq!(b.stream(lane(1)).receive_at_most(0, 9), fault("it sent 6000000 bytes where at most 9 were expected"));
}
