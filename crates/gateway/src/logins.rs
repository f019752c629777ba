//! The callers that have yet to log in. However many never do, there is room for the next.

use std::collections::BTreeMap;
use std::io;
use std::net::{IpAddr, Shutdown, TcpStream};
use std::sync::{Arc, Mutex};

use orq_engine::federation::link::caller_to_displace;
use orq_error::lock;

/// One caller more displaces another.
const MAX_LOGINS: usize = 128;

#[derive(Default)]
pub struct Logins {
    /// The keys count the calls, so the oldest comes first.
    pending: Arc<Mutex<BTreeMap<u64, PendingLogin>>>,
    calls: u64,
}

struct PendingLogin {
    address: IpAddr,
    socket: TcpStream,
}

/// A caller can be displaced until this is dropped.
pub struct LoginSlot {
    pending: Arc<Mutex<BTreeMap<u64, PendingLogin>>>,
    call: u64,
}

impl Logins {
    pub fn admit(&mut self, stream: &TcpStream) -> io::Result<LoginSlot> {
        let login = PendingLogin { address: stream.peer_addr()?.ip(), socket: stream.try_clone()? };
        let mut pending = lock(&self.pending);
        if pending.len() >= MAX_LOGINS {
            let addresses = Vec::from_iter(pending.values().map(|login| login.address));
            let call = pending.keys().copied().nth(caller_to_displace(&addresses));
            if let Some(displaced) = call.and_then(|call| pending.remove(&call)) {
                // This ends its thread, unless the caller has gone already.
                let _ = displaced.socket.shutdown(Shutdown::Both);
            }
        }
        self.calls += 1;
        pending.insert(self.calls, login);
        Ok(LoginSlot { pending: self.pending.clone(), call: self.calls })
    }
}

impl Drop for LoginSlot {
    fn drop(&mut self) {
        lock(&self.pending).remove(&self.call);
    }
}
