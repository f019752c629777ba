//! The first message each way, after TLS: a 32-bit length, and a [`Greeting`].

use std::io;

use orq_error::{Error, Result, excerpt};
use orq_net::{Connection, HandshakeError};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::diagnosis::explain_to_caller;
use crate::federation::config::ConfigSummary;
use crate::federation::home::Home;
use crate::federation::wire::{Greeting, Hello, Purpose, RELEASE, VERSION, decode, encode};

const MAX_GREETING_BYTES: u32 = 1 << 20;
/// This leaves room for the longest schema, and for many members with proposed policies.
const MAX_FILE_BYTES: u32 = 32 << 20;

/// Greets `peer` as the caller, and fails if it refuses the call.
pub(super) async fn say_hello(connection: &mut Connection, home: &Home, peer: usize, purpose: Purpose) -> Result {
    let explain = |error| explain_to_caller(home, peer, error);
    greet(connection, home.config_summary.clone(), purpose, home.name(), home.federation.name(peer), explain).await
}

/// Does what [`say_hello`] does, also for a caller that has no home yet.
pub(super) async fn greet(
    connection: &mut Connection,
    config: ConfigSummary,
    purpose: Purpose,
    us: &str,
    them: &str,
    explain: impl Fn(HandshakeError) -> Error,
) -> Result {
    // If the peer has refused our certificate, the write may fail, and the read tells why.
    _ = write(connection, &Hello { config, purpose }).await;
    let bytes = read(connection, MAX_GREETING_BYTES).await.map_err(|error| explain(error.into()))?;
    let verdict: Result = decode_body(&bytes, us, them)?;
    // A refusal names both members itself.
    verdict.map_err(|error| {
        let mut error = error.told_by(them);
        error.origin = None;
        error
    })
}

pub(super) async fn read_hello(connection: &mut Connection, us: &str, them: &str) -> Result<Hello> {
    let bytes = read(connection, MAX_GREETING_BYTES)
        .await
        .map_err(|why| Error::failed(format!("no greeting came from {them}: {why}")))?;
    decode_body(&bytes, us, them)
}

/// Tells the caller whether its call is taken.
pub async fn answer(connection: &mut Connection, verdict: Result) -> Result {
    write(connection, &verdict).await.map_err(|why| Error::failed(format!("cannot answer a caller: {why}")))
}

/// Sends `federation.toml` to a caller that has come for it, and ends the connection.
pub async fn send_file(connection: &mut Connection, text: &str) -> Result {
    let unsent = |why| Error::failed(format!("cannot send federation.toml: {why}"));
    write(connection, &text).await.map_err(unsent)?;
    _ = connection.shutdown().await;
    Ok(())
}

pub(super) async fn read_file(connection: &mut Connection, us: &str, them: &str) -> Result<String> {
    let missing = |why| Error::failed(format!("no federation.toml came from {them}: {why}"));
    decode_body(&read(connection, MAX_FILE_BYTES).await.map_err(missing)?, us, them)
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

async fn read(connection: &mut Connection, limit: u32) -> io::Result<Vec<u8>> {
    let length = connection.read_u32_le().await?;
    if length > limit {
        return Err(io::Error::other("its greeting is too long"));
    }
    let mut bytes = vec![0; length as usize];
    connection.read_exact(&mut bytes).await?;
    Ok(bytes)
}
