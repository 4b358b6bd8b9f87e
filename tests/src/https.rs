//! Just enough HTTP/1.1 to talk to a webhook, well or badly.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{Ipv4Addr, SocketAddr, TcpStream},
    sync::Arc,
    time::Duration,
};

use rustls::{
    ClientConfig, ClientConnection, RootCertStore, StreamOwned,
    pki_types::{CertificateDer, ServerName, pem::PemObject},
};

const PATIENCE: Option<Duration> = Some(Duration::from_secs(60));

pub struct Connection(BufReader<StreamOwned<ClientConnection, TcpStream>>);

impl Connection {
    /// To loopback.
    pub fn open(port: u16, ca: &str) -> io::Result<Self> {
        Self::to((Ipv4Addr::LOCALHOST, port).into(), "127.0.0.1", ca)
    }

    /// Trusts only a certificate for `host` from `ca`, which is in PEM.
    pub fn to(address: SocketAddr, host: &str, ca: &str) -> io::Result<Self> {
        let host = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(CertificateDer::pem_slice_iter(ca.as_bytes()).flatten());
        let config = ClientConfig::builder_with_provider(batchgate_certs::provider())
            .with_safe_default_protocol_versions();
        let config = config.map_err(io::Error::other)?.with_root_certificates(roots).with_no_client_auth();
        let tls = ClientConnection::new(Arc::new(config), host);
        let mut stream = StreamOwned::new(tls.map_err(io::Error::other)?, connect(address)?);
        stream.flush()?;
        Ok(Self(BufReader::new(stream)))
    }

    /// The status and the body.
    pub fn post(&mut self, path: &str, body: &[u8]) -> io::Result<(u16, String)> {
        self.send(&request(path, body.len(), body))
    }

    /// A server that refuses early may close before all is sent, and still have answered.
    pub fn send(&mut self, request: &[u8]) -> io::Result<(u16, String)> {
        let stream = self.0.get_mut();
        let _ = stream.write_all(request).and_then(|()| stream.flush());
        response(&mut self.0)
    }
}

/// A POST that says its body has this `length`.
pub fn request(path: &str, length: usize, body: &[u8]) -> Vec<u8> {
    let head = format!(
        "POST {path} HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\ncontent-length: {length}\r\n\r\n"
    );
    [head.as_bytes(), body].concat()
}

/// The body, if the answer is 200.
pub fn plain_get(port: u16, path: &str) -> Option<String> {
    let mut stream = connect((Ipv4Addr::LOCALHOST, port).into()).ok()?;
    stream.write_all(format!("GET {path} HTTP/1.0\r\nhost: 127.0.0.1\r\n\r\n").as_bytes()).ok()?;
    response(&mut BufReader::new(stream)).ok().filter(|(status, _)| *status == 200).map(|(_, body)| body)
}

fn connect(address: SocketAddr) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true).and(stream.set_read_timeout(PATIENCE)).map(|()| stream)
}

fn response(stream: &mut impl BufRead) -> io::Result<(u16, String)> {
    let head: Vec<String> = stream
        .lines()
        .take_while(|line| line.as_ref().is_ok_and(|line| !line.is_empty()))
        .collect::<Result<_, _>>()?;
    let status = head.first().and_then(|line| line.split(' ').nth(1)?.parse().ok());
    let status = status.ok_or_else(|| io::Error::other("the connection was closed with no answer"))?;
    let length =
        head.iter().find_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok());
    let mut body = String::new();
    if head.iter().any(|line| line.eq_ignore_ascii_case("transfer-encoding: chunked")) {
        return chunks(stream).map(|body| (status, body));
    }
    stream.take(length.unwrap_or(u64::MAX)).read_to_string(&mut body)?;
    Ok((status, body))
}

fn chunks(stream: &mut impl BufRead) -> io::Result<String> {
    let mut body = Vec::new();
    loop {
        let mut size = String::new();
        stream.read_line(&mut size)?;
        let size = u64::from_str_radix(size.trim(), 16).map_err(io::Error::other)?;
        stream.take(size).read_to_end(&mut body)?;
        stream.read_line(&mut String::new())?;
        if size == 0 {
            return String::from_utf8(body).map_err(io::Error::other);
        }
    }
}
