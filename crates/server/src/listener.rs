//! Accepts TCP connections, so that strangers who never finish a handshake cannot crowd the members out.

use std::convert::Infallible;
use std::io::ErrorKind;
use std::net::{IpAddr, SocketAddr};

use orq_engine::federation::link::{POLL, caller_to_displace};
use orq_error::{Error, Result};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;
use tokio::time::sleep;

/// How many callers may have yet to prove who they are. One more displaces the oldest from the busiest address.
const MAX_HANDSHAKES: usize = 256;

struct Handshake {
    address: IpAddr,
    task: JoinHandle<()>,
}

pub(crate) async fn bind(address: &str) -> Result<TcpListener> {
    TcpListener::bind(address).await.map_err(|why| {
        let hint = if why.kind() == ErrorKind::AddrInUse {
            ""
        } else {
            "\n  help: if the others reach this machine at an address that is not its own, pass --listen 0.0.0.0:PORT"
        };
        Error::failed(format!("cannot listen on {address}: {why}{hint}"))
    })
}

/// Has `authenticate` find out who each caller is, and tells `refused` of each call that cannot be accepted.
pub(crate) async fn listen<Task: Future<Output = ()> + Send + 'static>(
    listener: &TcpListener,
    authenticate: impl Fn(TcpStream, SocketAddr) -> Task,
    refused: impl Fn(Error),
) -> Infallible {
    let mut handshakes: Vec<Handshake> = Vec::new();
    loop {
        let (socket, from) = match listener.accept().await {
            Ok(call) => call,
            Err(why) => {
                refused(Error::failed(format!("cannot accept a call: {why}")));
                sleep(POLL).await;
                continue;
            }
        };
        handshakes.retain(|handshake| !handshake.task.is_finished());
        if handshakes.len() >= MAX_HANDSHAKES {
            let addresses = Vec::from_iter(handshakes.iter().map(|handshake| handshake.address));
            let displaced = handshakes.remove(caller_to_displace(&addresses));
            displaced.task.abort();
        }
        let task = tokio::spawn(authenticate(socket, from));
        handshakes.push(Handshake { address: from.ip(), task });
    }
}
