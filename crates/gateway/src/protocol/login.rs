//! The start of a connection: a request to cancel, or perhaps TLS and then a login with SCRAM-SHA-256.

use std::collections::BTreeMap;
use std::io;

use pgwire::api::auth::Password;
use pgwire::api::auth::sasl::scram::{ScramServerAuth, gen_salted_password};
use pgwire::messages::cancel::CancelRequest;
use pgwire::messages::response::{GssEncResponse, SslResponse};
use pgwire::messages::startup::{Authentication, NegotiateProtocolVersion, PasswordMessageFamily, Startup};
use pgwire::messages::{
    PgWireBackendMessage as Reply, PgWireFrontendMessage as Request, ProtocolVersion, SslNegotiationMetaMessage,
};

use super::tls::Certificate;
use super::wire::Wire;
use crate::error::{PgError, Result};
use crate::sqlstate;

const MECHANISM: &str = "SCRAM-SHA-256";
/// This binds the proof to the certificate, so that a server in the middle cannot pass it on.
const BOUND_MECHANISM: &str = "SCRAM-SHA-256-PLUS";
const ITERATIONS: usize = 4096;

/// Who is at the other end of a new connection.
pub enum Caller {
    /// A client has proved that it knows the password, and has sent these startup parameters.
    Client(BTreeMap<String, String>),
    Canceller(CancelRequest),
}

/// Returns 128 random bits from the operating system, in hexadecimal.
pub fn random_password() -> io::Result<String> {
    Ok(format!("{:032x}", u128::from_be_bytes(random()?)))
}

pub fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|error| io::Error::other(error.to_string()))?;
    Ok(bytes)
}

pub fn salted(password: &str) -> io::Result<Password> {
    let salt = random::<16>()?;
    Ok(Password::new(Some(salt.into()), gen_salted_password(password, &salt, ITERATIONS)))
}

/// With a certificate, only a request to cancel may come without TLS: many clients send it so, and it gets no answer.
pub fn authenticate(wire: &mut Wire, password: &Password, certificate: Option<&Certificate>) -> Result<Caller> {
    use SslNegotiationMetaMessage::{PostgresGss, PostgresSsl};
    // A caller may ask for each kind of encryption once, and pgwire takes a turn to see that it asks for no more.
    for _ in 0..4 {
        match wire.receive()?.request {
            Request::SslNegotiation(PostgresSsl(_)) => match certificate {
                Some(certificate) if !wire.is_encrypted() => {
                    wire.send(Reply::SslResponse(SslResponse::Accept))?;
                    wire.start_tls(certificate)?;
                }
                _ => wire.send(Reply::SslResponse(SslResponse::Refuse))?,
            },
            Request::SslNegotiation(PostgresGss(_)) => wire.send(Reply::GssEncResponse(GssEncResponse::Refuse))?,
            Request::SslNegotiation(_) => wire.context.awaiting_frontend_ssl = false,
            Request::CancelRequest(request) => return Ok(Caller::Canceller(request)),
            Request::Startup(_) if certificate.is_some() && !wire.is_encrypted() => {
                let message = "this gateway needs TLS: connect with sslmode=verify-full";
                return Err(PgError::fatal(sqlstate::INVALID_AUTHORIZATION_SPECIFICATION, message));
            }
            Request::Startup(startup) => {
                wire.context.awaiting_frontend_startup = false;
                negotiate_version(wire, &startup)?;
                check_password(wire, password, certificate)?;
                return Ok(Caller::Client(startup.parameters));
            }
            _ => break,
        }
    }
    Err(PgError::fatal(sqlstate::PROTOCOL_VIOLATION, "expected a startup message"))
}

fn negotiate_version(wire: &mut Wire, startup: &Startup) -> Result {
    let extensions = Vec::from_iter(startup.parameters.keys().filter(|name| name.starts_with("_pq_.")).cloned());
    if startup.protocol_number_minor == 0 && extensions.is_empty() {
        return Ok(());
    }
    let version = ProtocolVersion::PROTOCOL3_0.into();
    wire.send(Reply::NegotiateProtocolVersion(NegotiateProtocolVersion::new(version, extensions)))
}

fn check_password(wire: &mut Wire, password: &Password, certificate: Option<&Certificate>) -> Result {
    let mut scram = ScramServerAuth::new();
    scram.set_iterations(ITERATIONS);
    let mut mechanisms = vec![MECHANISM.to_owned()];
    if let Some(certificate) = certificate {
        scram.configure_certificate(certificate.chain_pem())?;
        mechanisms.insert(0, BOUND_MECHANISM.to_owned());
    }
    let first = ask(wire, Authentication::SASL(mechanisms))?.into_sasl_initial_response()?;
    let (MECHANISM | BOUND_MECHANISM, Some(first)) = (first.auth_method.as_str(), &first.data) else {
        return Err(PgError::fatal(
            sqlstate::INVALID_AUTHORIZATION_SPECIFICATION,
            format!("the gateway takes only {MECHANISM}"),
        ));
    };
    let (challenge, scram) = scram.on_client_first_message(first, password.clone())?;
    let proof = ask(wire, Authentication::SASLContinue(challenge.into()))?.into_sasl_response()?;
    let signature = scram.on_client_final_message(&proof.data);
    let signature =
        signature.map_err(|_| PgError::fatal(sqlstate::INVALID_PASSWORD, "password authentication failed"))?;
    wire.send(Reply::Authentication(Authentication::SASLFinal(signature.into())))
}

fn ask(wire: &mut Wire, question: Authentication) -> Result<PasswordMessageFamily> {
    wire.send(Reply::Authentication(question))?;
    match wire.receive()?.request {
        Request::PasswordMessageFamily(answer) => Ok(answer),
        _ => Err(PgError::fatal(sqlstate::PROTOCOL_VIOLATION, "expected the proof of the password")),
    }
}
