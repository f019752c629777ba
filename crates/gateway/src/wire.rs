//! Messages over one caller's socket.

use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use bytes::BytesMut;
use orq_engine::Value;
use pgwire::messages::data::{DataRow, FieldDescription, NoData, RowDescription};
use pgwire::messages::extendedquery::MESSAGE_TYPE_BYTE_PARSE;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use pgwire::messages::simplequery::MESSAGE_TYPE_BYTE_QUERY;
use pgwire::messages::{
    DecodeContext, PgWireBackendMessage as Reply, PgWireFrontendMessage as Request, ProtocolVersion,
};

use crate::encode;
use crate::fault::{Fault, PAST_LIMIT, Result};
use crate::types::Field;

const LOGIN_TIME: Duration = Duration::from_secs(30);
const MAX_LOGIN_BYTES: usize = 1 << 14;
const MAX_MESSAGE_BYTES: usize = 1 << 24;
const CHUNK_BYTES: usize = 1 << 14;

pub struct Wire {
    stream: TcpStream,
    input: BytesMut,
    output: BytesMut,
    pub context: DecodeContext,
    /// Until the caller has logged in.
    deadline: Option<Instant>,
}

pub struct Received {
    pub request: Request,
    /// Its SQL is not UTF-8. pgwire has replaced the bytes at fault, so it would ask something else.
    pub has_bad_text: bool,
}

/// Whether the input begins with a whole `Query` or `Parse` whose strings are not UTF-8.
fn has_bad_text(input: &[u8]) -> bool {
    let (strings, rest) = match input {
        [MESSAGE_TYPE_BYTE_QUERY, rest @ ..] => (1, rest),
        [MESSAGE_TYPE_BYTE_PARSE, rest @ ..] => (2, rest),
        _ => return false,
    };
    let body = rest.first_chunk().and_then(|&length| rest.get(length.len()..u32::from_be_bytes(length) as usize));
    body.is_some_and(|body| body.split(|&byte| byte == 0).take(strings).any(|text| str::from_utf8(text).is_err()))
}

impl Wire {
    pub fn new(stream: TcpStream) -> Wire {
        // Without it, replies are only slower.
        let _ = stream.set_nodelay(true);
        let context = DecodeContext::new(ProtocolVersion::PROTOCOL3_0);
        let deadline = Some(Instant::now() + LOGIN_TIME);
        Wire { stream, input: BytesMut::new(), output: BytesMut::new(), context, deadline }
    }

    /// Lifts the limits that hold for a stranger.
    pub fn trust(&mut self) -> Result {
        self.deadline = None;
        Ok(self.stream.set_read_timeout(None)?)
    }

    /// Sends what is waiting before it blocks.
    pub fn receive(&mut self) -> Result<Received> {
        loop {
            let has_bad_text = has_bad_text(&self.input);
            if let Some(request) = Request::decode(&mut self.input, &self.context)? {
                return Ok(Received { request, has_bad_text });
            }
            let limit = if self.deadline.is_some() { MAX_LOGIN_BYTES } else { MAX_MESSAGE_BYTES };
            if self.input.len() > limit {
                return Err(Fault::fatal(PAST_LIMIT, format!("a message is past the limit of {limit} bytes")));
            }
            self.flush()?;
            if let Some(deadline) = self.deadline {
                // No time left is an error too.
                self.stream.set_read_timeout(Some(deadline.saturating_duration_since(Instant::now())))?;
            }
            self.read()?;
        }
    }

    fn read(&mut self) -> io::Result<()> {
        let mut chunk = [0; CHUNK_BYTES];
        match self.stream.read(&mut chunk) {
            Ok(0) => return Err(ErrorKind::UnexpectedEof.into()),
            Ok(count) => self.input.extend_from_slice(&chunk[..count]),
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Fails if the caller has gone. It does not block.
    pub fn check_presence(&mut self) -> Result {
        self.stream.set_nonblocking(true)?;
        let read = if self.input.len() < MAX_MESSAGE_BYTES { self.read() } else { Ok(()) };
        self.stream.set_nonblocking(false)?;
        Ok(read.or_else(|error| if error.kind() == ErrorKind::WouldBlock { Ok(()) } else { Err(error) })?)
    }

    pub fn send(&mut self, reply: Reply) -> Result {
        reply.encode(&mut self.output)?;
        if self.output.len() > CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    pub fn flush(&mut self) -> Result {
        Ok(self.stream.write_all(&self.output.split())?)
    }

    pub fn error(&mut self, fault: &Fault) -> Result {
        let fields = fault.fields(if fault.is_fatal { "FATAL" } else { "ERROR" });
        self.send(Reply::ErrorResponse(ErrorResponse::new(fields)))?;
        self.flush()
    }

    pub fn notice(&mut self, text: &str) -> Result {
        self.send(Reply::NoticeResponse(NoticeResponse::new(Fault::new("00000", text).fields("NOTICE"))))?;
        self.flush()
    }

    pub fn describe(&mut self, fields: &[Field], formats: &Formats) -> Result {
        let describe = |(place, Field { name, ty, modifier }): (usize, &Field)| {
            FieldDescription::new(name.clone(), 0, 0, ty.0, ty.size(), *modifier, formats.is_binary(place).into())
        };
        self.send(match fields {
            [] => Reply::NoData(NoData::new()),
            _ => Reply::RowDescription(RowDescription::new(fields.iter().enumerate().map(describe).collect())),
        })
    }

    pub fn row(&mut self, row: &[Value], fields: &[Field], formats: &Formats) -> Result {
        let mut data = Vec::new();
        for (place, (value, field)) in row.iter().zip(fields).enumerate() {
            encode::put(&mut data, value, field.ty, formats.is_binary(place))?;
        }
        self.send(Reply::DataRow(DataRow::new(data[..].into(), fields.len() as i16)))
    }
}

/// Text or binary: one code for each value, one for all, or none for text.
#[derive(Clone, Default)]
pub struct Formats(Vec<i16>);

impl Formats {
    pub fn new(codes: Vec<i16>, values: usize) -> Option<Formats> {
        let fits = (codes.len() <= 1 || codes.len() == values) && codes.iter().all(|code| matches!(code, 0 | 1));
        fits.then_some(Formats(codes))
    }

    pub fn is_binary(&self, place: usize) -> bool {
        self.0.get(place).or(self.0.first()) == Some(&1)
    }
}
