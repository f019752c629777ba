//! `gateway`: a server for PostgreSQL's clients.

use std::env::VarError;
use std::fmt::Display;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};

use clap::Args;
use orq_engine::{Client, Session};
use orq_gateway::{Backend, Certificate, Endpoint, Gateway};

use crate::failure::{Failure, Result};
use crate::options::read_sql;
use crate::output::{print, tell};
use crate::source::SourceArgs;

const PASSWORD_VARIABLE: &str = "ORQ_SQL_PASSWORD";
/// A federation's parties run queries side by side, as far as their memory allows.
const QUERIES_AT_ONCE: usize = 8;

#[derive(Args)]
pub struct GatewayArgs {
    /// The IP address to listen on. Any but a loopback address needs TLS
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1")]
    listen: IpAddr,
    /// The port; 0 is any free one
    #[arg(long, value_name = "N", default_value_t = 5433)]
    port: u16,
    /// Read the password from this file, and not from ORQ_SQL_PASSWORD. With neither, one is made up and printed
    #[arg(long, value_name = "FILE")]
    password_file: Option<PathBuf>,
    /// Serve only over TLS, with the certificate chain in this PEM file
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, as a PEM file
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    source: SourceArgs,
}

pub fn main(args: GatewayArgs) -> Result {
    let files = args.tls_cert.as_deref().zip(args.tls_key.as_deref());
    let certificate = files.map(|(chain, key)| Certificate::read(chain, key)).transpose()?;
    let endpoint = Endpoint::new(SocketAddr::new(args.listen, args.port), certificate)?;
    let given = given_password(args.password_file.as_deref())?;
    let password = match &given {
        Some(password) => password.clone(),
        None => orq_gateway::random_password().map_err(Failure::failed)?,
    };
    let gateway = Gateway::bind(endpoint, &password, backend(&args.source)?)?;
    if given.is_none() {
        tell(format_args!("password: {password}"));
    }
    print(&format!("postgresql://analyst@{}/orq\n", gateway.address().map_err(Failure::failed)?))?;
    Err(gateway.serve().into())
}

fn backend(args: &SourceArgs) -> Result<Backend> {
    let Some(home) = args.home() else {
        // One engine runs all queries, so that each finds the shares and permutations of those before it.
        let describer = args.local()?;
        let engine = args.local()?;
        return Ok(Backend {
            schema: engine.schema().clone(),
            describer: Box::new(describer),
            runners: vec![Box::new(engine)],
        });
    };
    let describer = Client::open(home, args.engine.options()?)?;
    let mut runners: Vec<Box<dyn Session>> = Vec::new();
    for _ in 0..QUERIES_AT_ONCE {
        runners.push(Box::new(Client::open(home, args.engine.options()?)?));
    }
    let schema = describer.inner().home().federation().schema().clone();
    Ok(Backend { schema, describer: Box::new(describer), runners })
}

/// Returns the password in the file, or else the one in the environment, if there is one.
fn given_password(file: Option<&Path>) -> Result<Option<String>> {
    if let Some(file) = file {
        let text = read_sql(file)?;
        orq_engine::federation::check_private(file)?;
        return Ok(Some(checked_password(text.trim_end_matches(['\r', '\n']), file.display())?));
    }
    match std::env::var(PASSWORD_VARIABLE) {
        Err(VarError::NotPresent) => Ok(None),
        value => Ok(Some(checked_password(&value.unwrap_or_default(), PASSWORD_VARIABLE)?)),
    }
}

fn checked_password(password: &str, origin: impl Display) -> Result<String> {
    if password.is_empty() || password.contains(char::is_control) {
        return Err(Failure::invalid(format!("{origin} must hold a password: one line of text")));
    }
    Ok(password.to_owned())
}
