//! A relay that makes a port on loopback slow, for measuring parties on one machine.
//!
//! `slow_link 7400 7500 20 100` takes connections on port 7400 to port 7500. Each direction of each connection is
//! delayed by 20 ms and limited to 100 Mbit/s.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, Shutdown, TcpListener, TcpStream};
use std::sync::mpsc::sync_channel;
use std::thread;
use std::time::{Duration, Instant};

const PIECE_BYTES: usize = 16 << 10;
const PIECES_IN_FLIGHT: usize = 4096;

fn main() -> io::Result<()> {
    let numbers: Option<Vec<u16>> = std::env::args().skip(1).map(|arg| arg.parse().ok()).collect();
    let Some(&[front, back, millis, megabits @ 1..=u16::MAX]) = numbers.as_deref() else {
        return Err(io::Error::other("usage: slow_link PORT TO_PORT DELAY_MS MBIT_A_SECOND"));
    };
    for caller in TcpListener::bind((Ipv4Addr::LOCALHOST, front))?.incoming() {
        let caller = caller?;
        let Ok(callee) = TcpStream::connect((Ipv4Addr::LOCALHOST, back)) else { continue };
        for (from, to) in [(caller.try_clone()?, callee.try_clone()?), (callee, caller)] {
            to.set_nodelay(true)?;
            carry(from, to, Duration::from_millis(millis.into()), f64::from(megabits) * 1e6 / 8.0);
        }
    }
    Ok(())
}

fn carry(mut from: TcpStream, mut to: TcpStream, delay: Duration, bytes_a_second: f64) {
    let (queue, pieces) = sync_channel(PIECES_IN_FLIGHT);
    thread::spawn(move || {
        let mut buffer = [0; PIECE_BYTES];
        let mut free_at = Instant::now();
        while let Ok(length @ 1..) = from.read(&mut buffer) {
            free_at = free_at.max(Instant::now()) + Duration::from_secs_f64(length as f64 / bytes_a_second);
            if queue.send((free_at + delay, buffer[..length].to_vec())).is_err() {
                break;
            }
        }
    });
    thread::spawn(move || {
        for (due, piece) in pieces {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if to.write_all(&piece).is_err() {
                break;
            }
        }
        let _ = to.shutdown(Shutdown::Both);
    });
}
