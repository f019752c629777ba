//! The first message each way, after TLS: a 32-bit length, and a [`Greeting`].

use std::io;

use orq_error::{Error, Result, excerpt};
use orq_net::Connection;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::diagnosis::explain_to_caller;
use crate::federation::home::Home;
use crate::federation::wire::{Greeting, Hello, Purpose, RELEASE, VERSION, decode, encode};

const MAX_GREETING_BYTES: u32 = 1 << 20;

/// Greets `peer` as the caller, and fails if it refuses the call.
pub(super) async fn say_hello(connection: &mut Connection, home: &Home, peer: usize, purpose: Purpose) -> Result {
    // If the peer has refused our certificate, the write may fail, and the read tells why.
    _ = write(connection, &Hello { config: home.config_summary.clone(), purpose }).await;
    let bytes = read(connection).await.map_err(|error| explain_to_caller(home, peer, error.into()))?;
    let them = home.federation.name(peer);
    let verdict: Result = decode_body(&bytes, home.name(), them)?;
    // A refusal names both members itself.
    verdict.map_err(|error| {
        let mut error = error.told_by(them);
        error.origin = None;
        error
    })
}

pub(super) async fn read_hello(connection: &mut Connection, us: &str, them: &str) -> Result<Hello> {
    let bytes = read(connection).await.map_err(|why| Error::failed(format!("no greeting came from {them}: {why}")))?;
    decode_body(&bytes, us, them)
}

/// Tells the caller whether its call is taken.
pub async fn answer(connection: &mut Connection, verdict: Result) -> Result {
    write(connection, &verdict).await.map_err(|why| Error::failed(format!("cannot answer a caller: {why}")))
}

/// Decodes the body of a greeting, unless that comes from another release.
fn decode_body<T: DeserializeOwned>(bytes: &[u8], us: &str, them: &str) -> Result<T> {
    let malformed = || Error::failed(format!("the greeting of {them} is malformed"));
    let Greeting { version, release, body } = decode(bytes).ok_or_else(malformed)?;
    if version != VERSION || release != RELEASE {
        return Err(Error::failed(format!(
            "{them} runs orq-sql {} with wire version {version}, and {us} runs {RELEASE} with wire version {VERSION}: \
             all members need the same release",
            excerpt(&release)
        )));
    }
    decode(&body).ok_or_else(malformed)
}

async fn write(connection: &mut Connection, body: &impl Serialize) -> io::Result<()> {
    let greeting = encode(&Greeting { version: VERSION, release: RELEASE.into(), body: encode(body) });
    connection.write_all(&[&(greeting.len() as u32).to_le_bytes()[..], &greeting].concat()).await?;
    connection.flush().await
}

async fn read(connection: &mut Connection) -> io::Result<Vec<u8>> {
    let length = connection.read_u32_le().await?;
    if length > MAX_GREETING_BYTES {
        return Err(io::Error::other("its greeting is too long"));
    }
    let mut bytes = vec![0; length as usize];
    connection.read_exact(&mut bytes).await?;
    Ok(bytes)
}
