//! Aborts, finished jobs and departures fail the right calls, and nothing hangs.

use std::thread::{self, JoinHandle};

use orq_error::NetError;
use orq_net::{Mesh, StreamId};

use crate::{LARGE, lane, over_both_transports, pattern};

over_both_transports!(
    an_abort_fails_the_job_everywhere_and_no_other,
    a_reason_is_cut_and_cleaned,
    a_finished_jobs_messages_are_delivered,
    a_dropped_mesh_fails_blocked_calls,
    a_dropped_mesh_delivers_what_it_sent_and_no_more,
    a_stream_keeps_its_mesh_alive,
);

const OTHER_JOB: StreamId = StreamId { job: 2, shard: 0, lane: 0 };

fn blocked_receive(mesh: &Mesh, from: usize) -> JoinHandle<NetError> {
    let mut stream = mesh.stream(lane(100));
    thread::spawn(move || stream.receive(from, 1).unwrap_err())
}

fn blocked_send(mesh: &Mesh, to: usize) -> JoinHandle<NetError> {
    let mut stream = mesh.stream(lane(101));
    for _ in 0..4 {
        stream.send(to, vec![0; LARGE]).unwrap();
    }
    // The receiver may hear of an ending first and free the queue, which lets a few more sends through.
    thread::spawn(move || (0..).find_map(|_| stream.send(to, vec![0; LARGE]).err()).unwrap())
}

fn an_abort_fails_the_job_everywhere_and_no_other([a, b, c]: [Mesh; 3]) {
    b.stream(OTHER_JOB).send(2, pattern(0, LARGE)).unwrap();
    let calls = [blocked_receive(&a, 1), blocked_receive(&b, 2), blocked_send(&a, 1), blocked_send(&c, 1)];
    a.abort(1, "cancelled");
    let aborted = NetError::Aborted { job: 1, by: 0, reason: "cancelled".into() };
    for call in calls {
        assert_eq!(call.join().unwrap(), aborted);
    }
    c.finish(1);
    assert_eq!(c.stream(lane(7)).send(1, vec![]), Err(aborted.clone()));
    assert_eq!(b.stream(lane(101)).receive(2, LARGE), Err(aborted));
    assert!(c.stream(OTHER_JOB).receive(1, LARGE).unwrap() == pattern(0, LARGE));
}

fn a_reason_is_cut_and_cleaned([a, b, _c]: [Mesh; 3]) {
    a.abort(1, &format!("\x1b{}", "é".repeat(5000)));
    let reason = format!(" {}", "é".repeat(2047));
    assert_eq!(b.stream(lane(0)).receive(2, 0), Err(NetError::Aborted { job: 1, by: 0, reason }));
}

fn a_finished_jobs_messages_are_delivered([a, b, _]: [Mesh; 3]) {
    for seed in 0..3 {
        a.stream(lane(0)).send(1, pattern(seed, LARGE)).unwrap();
    }
    a.finish(1);
    assert_eq!(a.stream(lane(0)).receive(1, 0), Err(NetError::Finished { job: 1 }));
    // What is sent to a finished job is dropped, so its sender never stalls.
    for _ in 0..8 {
        b.stream(lane(0)).send(0, vec![0; LARGE]).unwrap();
    }
    for seed in 0..3 {
        assert!(b.stream(lane(0)).receive(0, LARGE).unwrap() == pattern(seed, LARGE));
    }
}

fn a_dropped_mesh_fails_blocked_calls([a, b, c]: [Mesh; 3]) {
    let calls = [blocked_receive(&b, 0), blocked_send(&c, 0)];
    drop(a);
    for call in calls {
        assert_eq!(call.join().unwrap().to_string(), "lost the link to member 0: it closed the link");
    }
    b.stream(lane(0)).send(2, vec![9]).unwrap();
    assert_eq!(c.stream(lane(0)).receive(1, 1), Ok(vec![9]));
}

fn a_dropped_mesh_delivers_what_it_sent_and_no_more([a, b, _]: [Mesh; 3]) {
    let lengths = [LARGE, 0, LARGE, 5];
    for length in lengths {
        a.stream(lane(0)).send(1, pattern(0, length)).unwrap();
    }
    drop(a);
    assert!(matches!(b.stream(lane(1)).receive(0, 1), Err(NetError::Lost { peer: 0, .. })));
    let mut stream = b.stream(lane(0));
    for length in lengths {
        assert!(stream.receive(0, length).unwrap() == pattern(0, length));
    }
    assert!(matches!(stream.receive(0, 1), Err(NetError::Lost { peer: 0, .. })));
}

fn a_stream_keeps_its_mesh_alive(meshes: [Mesh; 3]) {
    let [mut a, mut b, _] = meshes.map(|mesh| mesh.stream(lane(0)));
    a.send(1, vec![4]).unwrap();
    assert_eq!(b.receive(0, 1), Ok(vec![4]));
}
