//! Opens a TCP connection, through an HTTP proxy's `CONNECT` if the environment names one.
//!
//! The member's own TLS session runs inside the tunnel, so the proxy sees only the address and the traffic's size.

use std::io;
use std::net::IpAddr;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use ipnet::IpNet;
use orq_error::excerpt;
use percent_encoding::percent_decode_str;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use zeroize::Zeroizing;

/// The first of these that is set names the proxy.
const PROXY_VARIABLES: [&str; 4] = ["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];
const EXEMPTION_VARIABLES: [&str; 2] = ["no_proxy", "NO_PROXY"];
/// With this among the exemptions, loopback is proxied too. The spelling is Chromium's.
const PROXY_LOOPBACK: &str = "<-loopback>";
const MAX_RESPONSE_BYTES: usize = 16 << 10;

struct Proxy {
    variable: &'static str,
    address: String,
    /// The user and the password, as HTTP's basic scheme has them.
    credentials: Option<Zeroizing<String>>,
}

/// Connects to `address`, which is `host:port`.
pub(super) async fn connect(address: &str) -> io::Result<TcpStream> {
    let Some(proxy) = Proxy::for_address(address, |name| std::env::var(name).ok())? else {
        return TcpStream::connect(address).await;
    };
    proxy.tunnel(address).await.map_err(|why| {
        let Proxy { variable, address, .. } = &proxy;
        io::Error::other(format!(
            "through the proxy {address} of {variable}: {why}; NO_PROXY lists hosts to dial directly"
        ))
    })
}

impl Proxy {
    fn for_address(address: &str, environment: impl Fn(&str) -> Option<String>) -> io::Result<Option<Proxy>> {
        let value = |name: &str| environment(name).filter(|value| !value.trim().is_empty());
        let exemptions = EXEMPTION_VARIABLES.into_iter().find_map(value).unwrap_or_default();
        if is_exempt(address, &exemptions.to_ascii_lowercase()) {
            return Ok(None);
        }
        match PROXY_VARIABLES.into_iter().find_map(|name| Some((name, Zeroizing::new(value(name)?)))) {
            Some((variable, url)) => Proxy::parse(variable, url.trim()).map(Some),
            None => Ok(None),
        }
    }

    /// No error quotes the URL, which may hold a password.
    fn parse(variable: &'static str, url: &str) -> io::Result<Proxy> {
        let malformed = || {
            let form = "http://[USER:PASSWORD@]HOST[:PORT]";
            io::Error::other(format!("{variable} is not of the form {form}; NO_PROXY lists hosts to dial directly"))
        };
        let (scheme, rest) = url.split_once("://").unwrap_or(("http", url));
        let (user, authority) = rest.rsplit_once('@').map_or((None, rest), |(user, rest)| (Some(user), rest));
        let authority = authority.trim_end_matches('/');
        let (host, port) = split_port(authority);
        let is_host =
            host.parse::<IpAddr>().is_ok() || host.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let is_port = port.is_none_or(|port| port.parse::<u16>().is_ok());
        if !scheme.eq_ignore_ascii_case("http") || host.is_empty() || !is_host || !is_port {
            return Err(malformed());
        }
        let address = if port.is_some() { authority.into() } else { format!("{authority}:80") };
        let credentials = user.map(|user| {
            let mut bytes = Zeroizing::new(Vec::from_iter(percent_decode_str(user)));
            if !user.contains(':') {
                bytes.push(b':');
            }
            Zeroizing::new(STANDARD.encode(&*bytes))
        });
        Ok(Proxy { variable, address, credentials })
    }

    async fn tunnel(&self, target: &str) -> io::Result<TcpStream> {
        let mut socket = TcpStream::connect(&self.address).await?;
        let mut request = Zeroizing::new(format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n"));
        if let Some(credentials) = &self.credentials {
            request.extend(["Proxy-Authorization: Basic ", credentials, "\r\n"]);
        }
        request.push_str("\r\n");
        socket.write_all(request.as_bytes()).await?;

        // The head is read a byte at a time, so that nothing of the tunnel is taken with it.
        let mut head = Vec::new();
        while !head.ends_with(b"\r\n\r\n") && !head.ends_with(b"\n\n") {
            if head.len() == MAX_RESPONSE_BYTES {
                return Err(io::Error::other("its answer is too long"));
            }
            head.push(socket.read_u8().await.map_err(|_| io::Error::other("it hung up"))?);
        }
        let head = String::from_utf8_lossy(&head);
        let status_line = head.lines().next().unwrap_or_default();
        match status_line.split_once(' ') {
            Some((version, status)) if version.starts_with("HTTP/") && status.starts_with('2') => Ok(socket),
            _ => Err(io::Error::other(format!("it answers {}", excerpt(status_line)))),
        }
    }
}

/// Splits `host`, `host:port`, `[v6]:port` or a bare IPv6 address.
fn split_port(address: &str) -> (&str, Option<&str>) {
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if host.ends_with(']') || !host.contains(':') => (host, Some(port)),
        _ => (address, None),
    };
    (host.trim_matches(['[', ']']), port)
}

fn is_exempt(address: &str, exemptions: &str) -> bool {
    let address = address.to_ascii_lowercase();
    let (host, port) = split_port(&address);
    let host = host.trim_end_matches('.');
    let ip = host.parse::<IpAddr>().ok().map(|ip| ip.to_canonical());
    let entries = Vec::from_iter(exemptions.split([',', ' ']).filter(|entry| !entry.is_empty()));
    let is_loopback = ip.map_or(is_within(host, "localhost"), |ip| ip.is_loopback());
    if is_loopback && !entries.contains(&PROXY_LOOPBACK) {
        return true;
    }
    entries.into_iter().any(|entry| {
        if let Ok(network) = entry.parse::<IpNet>() {
            return ip.is_some_and(|ip| network.contains(&ip));
        }
        let (pattern, only_port) = split_port(entry);
        let is_host = match ip {
            Some(ip) => pattern.parse() == Ok(ip),
            None => is_within(host, pattern.trim_start_matches('*').trim_matches('.')),
        };
        (is_host || pattern == "*") && (only_port.is_none() || only_port == port)
    })
}

fn is_within(host: &str, domain: &str) -> bool {
    host.strip_suffix(domain).is_some_and(|rest| rest.is_empty() || rest.ends_with('.'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loopback_and_listed_hosts_are_dialled_directly() {
        let listed = "alpha.example, .beta.example,gamma.example:7400,10.0.0.0/8,192.0.2.7,2001:db8::1";
        let direct = "localhost:1 127.0.0.9:1 [::1]:1 ALPHA.example:1 a.alpha.example:1 beta.example:1 gamma.example:7400 \
                      10.1.2.3:1 192.0.2.7:1 [2001:db8::1]:1";
        for address in direct.split(' ') {
            assert!(is_exempt(address, listed), "{address}");
        }
        for address in ["notalpha.example:1", "gamma.example:1", "11.0.0.1:1", "localhost.example:1", "[2001:db8::2]:1"]
        {
            assert!(!is_exempt(address, listed) && is_exempt(address, "*"), "{address}");
        }
        assert!(!is_exempt("127.0.0.1:1", PROXY_LOOPBACK));
    }

    #[test]
    fn a_url_is_read_and_never_quoted() {
        let proxy =
            |url: &str| Proxy::for_address("alpha.example:1", |name| (name == "HTTPS_PROXY").then(|| url.into()));
        assert!(proxy(" ").unwrap().is_none());
        assert_eq!(proxy("gate.example").unwrap().unwrap().address, "gate.example:80");
        let full = proxy("http://ann:p%40ss@[::1]:3128/").unwrap().unwrap();
        assert_eq!((&*full.address, full.credentials.unwrap().as_str()), ("[::1]:3128", "YW5uOnBAc3M="));
        for url in ["https://ann:secret@gate", "socks5://ann:secret@gate:1", "http://ann:secret", "http://"] {
            let error = proxy(url).err().unwrap().to_string();
            assert!(error.starts_with("HTTPS_PROXY is not") && !error.contains("secret"), "{error}");
        }
    }
}
