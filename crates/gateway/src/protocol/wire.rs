//! Reads and writes PostgreSQL's messages on one socket, within limits of size and time.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use orq_engine::Value;
use pgwire::messages::copy::{CopyData, CopyDone, CopyOutResponse};
use pgwire::messages::data::{DataRow, FieldDescription, NoData, RowDescription};
use pgwire::messages::extendedquery::MESSAGE_TYPE_BYTE_PARSE;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::simplequery::MESSAGE_TYPE_BYTE_QUERY;
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Reply, PgWireFrontendMessage as Request, ProtocolVersion,
};

use super::copy::CopyFormat;
use super::encode;
use super::tls::{Certificate, TlsSession};
use super::types::Field;
use crate::error::{PgError, Result};
use crate::sqlstate;

const LOGIN_TIME: Duration = Duration::from_secs(30);
const MAX_LOGIN_BYTES: usize = 1 << 14;
const MAX_MESSAGE_BYTES: usize = 1 << 24;
const CHUNK_BYTES: usize = 1 << 14;

pub struct Wire {
    stream: TcpStream,
    tls: Option<TlsSession>,
    input: BytesMut,
    output: BytesMut,
    pub context: DecodeContext,
    /// The caller must log in by this time. It is `None` once it has.
    login_deadline: Option<Instant>,
}

pub struct Received {
    pub request: Request,
    /// The request's SQL is not UTF-8. pgwire has replaced the bad bytes, so it would ask something else.
    pub has_bad_text: bool,
}

/// Returns whether the input begins with a whole `Query` or `Parse` whose strings are not UTF-8.
fn has_bad_text(input: &[u8]) -> bool {
    let (strings, rest) = match input {
        [MESSAGE_TYPE_BYTE_QUERY, rest @ ..] => (1, rest),
        [MESSAGE_TYPE_BYTE_PARSE, rest @ ..] => (2, rest),
        _ => return false,
    };
    // The length counts its own four bytes.
    let Some(&length) = rest.first_chunk::<4>() else { return false };
    let Some(body) = rest.get(4..u32::from_be_bytes(length) as usize) else { return false };
    body.split(|&byte| byte == 0).take(strings).any(|text| str::from_utf8(text).is_err())
}

impl Wire {
    pub fn new(stream: TcpStream) -> Wire {
        // If this fails, replies are only slower.
        let _ = stream.set_nodelay(true);
        let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        let login_deadline = Some(Instant::now() + LOGIN_TIME);
        Wire { stream, tls: None, input: BytesMut::new(), output: BytesMut::new(), context, login_deadline }
    }

    /// Encrypts all that follows the pending output.
    pub fn start_tls(&mut self, certificate: &Certificate) -> Result {
        // Anyone on the path could have added these bytes, and they would pass for the client's.
        if !self.input.is_empty() {
            return Err(PgError::fatal(sqlstate::PROTOCOL_VIOLATION, "unencrypted data follows the request for TLS"));
        }
        self.flush()?;
        self.tls = Some(TlsSession::new(certificate)?);
        Ok(())
    }

    /// Returns a second handle on the socket, by which another thread can close it.
    pub fn socket(&self) -> io::Result<TcpStream> {
        self.stream.try_clone()
    }

    pub fn is_encrypted(&self) -> bool {
        self.tls.is_some()
    }

    /// Lifts the limits of time and size that hold until the caller has logged in.
    pub fn lift_login_limits(&mut self) -> Result {
        self.login_deadline = None;
        Ok(self.stream.set_read_timeout(None)?)
    }

    /// Returns the next message. Pending output is sent before this blocks.
    pub fn receive(&mut self) -> Result<Received> {
        loop {
            let has_bad_text = has_bad_text(&self.input);
            if let Some(request) = Request::decode(&mut self.input, &self.context)? {
                return Ok(Received { request, has_bad_text });
            }
            let limit = if self.login_deadline.is_some() { MAX_LOGIN_BYTES } else { MAX_MESSAGE_BYTES };
            if self.input.len() > limit {
                return Err(PgError::fatal(
                    sqlstate::PROGRAM_LIMIT_EXCEEDED,
                    format!("a message is past the limit of {limit} bytes"),
                ));
            }
            self.flush()?;
            if let Some(deadline) = self.login_deadline {
                // A timeout of zero is an error, which ends a login that has no time left.
                self.stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            }
            self.read()?;
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        match self.stream.read(&mut chunk) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => match &mut self.tls {
                Some(tls) => tls.decrypt(&chunk[..count], &mut self.input)?,
                None => self.input.extend_from_slice(&chunk[..count]),
            },
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fails if the caller has gone. It does not block.
    pub fn check_connected(&mut self) -> Result {
        self.stream.set_nonblocking(true)?;
        let read = if self.input.len() < MAX_MESSAGE_BYTES { self.read() } else { Ok(()) };
        self.stream.set_nonblocking(false)?;
        match read {
            Err(error) if error.kind() != ErrorKind::WouldBlock => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub fn send(&mut self, reply: Reply) -> Result {
        reply.encode(&mut self.output)?;
        if self.output.len() > CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result {
        let output = self.output.split();
        match &mut self.tls {
            Some(tls) => tls.send(&output, &mut self.stream)?,
            None => self.stream.write_all(&output)?,
        }
        Ok(())
    }

    pub fn error(&mut self, error: &PgError) -> Result {
        let fields = error.fields(if error.is_fatal { "FATAL" } else { "ERROR" });
        self.send(Reply::ErrorResponse(ErrorResponse::new(fields)))?;
        self.flush()
    }

    pub fn notice(&mut self, text: &str) -> Result {
        let fields = PgError::new(sqlstate::SUCCESSFUL_COMPLETION, text).fields("NOTICE");
        self.send(Reply::NoticeResponse(NoticeResponse::new(fields)))?;
        self.flush()
    }

    pub fn describe(&mut self, fields: &[Field], formats: &Formats) -> Result {
        if fields.is_empty() {
            return self.send(Reply::NoData(NoData::new()));
        }
        let mut descriptions = Vec::new();
        for (index, Field { name, ty, modifier }) in fields.iter().enumerate() {
            let format = formats.is_binary(index).into();
            descriptions.push(FieldDescription::new(name.clone(), 0, 0, ty.0, ty.size(), *modifier, format));
        }
        self.send(Reply::RowDescription(RowDescription::new(descriptions)))
    }

    pub fn row(&mut self, row: &[Value], fields: &[Field], formats: &Formats) -> Result {
        let mut data = Vec::new();
        for (index, (value, field)) in row.iter().zip(fields).enumerate() {
            encode::put(&mut data, value, field.ty, formats.is_binary(index))?;
        }
        self.send(Reply::DataRow(DataRow::new(data[..].into(), fields.len() as i16)))
    }

    pub fn copy_out(&mut self, rows: &VecDeque<Vec<Value>>, fields: &[Field], format: &CopyFormat) -> Result {
        let code = i8::from(matches!(format, CopyFormat::Binary));
        let codes = vec![code.into(); fields.len()];
        self.send(Reply::CopyOutResponse(CopyOutResponse::new(code, fields.len() as i16, codes)))?;
        format.encode(rows, fields, |data| self.send(Reply::CopyData(CopyData::new(data.into()))))?;
        self.send(Reply::CopyDone(CopyDone::new()))
    }
}

impl Drop for Wire {
    fn drop(&mut self) {
        if let Some(tls) = &mut self.tls {
            // The caller may have gone, or stopped reading.
            let _ = self.stream.set_nonblocking(true).and_then(|()| tls.close(&mut self.stream));
        }
    }
}

/// The format codes of some values, 0 for text and 1 for binary. One code stands for all values, and none for text.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>, values: usize) -> Result<Formats> {
        let has_right_count = codes.len() <= 1 || codes.len() == values;
        if !has_right_count || !codes.iter().all(|code| matches!(code, 0 | 1)) {
            return Err(PgError::new(sqlstate::PROTOCOL_VIOLATION, "bad format codes"));
        }
        Ok(Formats(codes))
    }

    pub fn is_binary(&self, index: usize) -> bool {
        self.0.get(index).or(self.0.first()) == Some(&1)
    }
}
