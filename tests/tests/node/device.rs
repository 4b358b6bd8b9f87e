//! A device plugin that offers the kubelet one device, so that its device manager really hands that out.
//!
//! It speaks just enough gRPC: each message is a few strings, and is shorter than 128 bytes.

use std::{fs, os::unix::fs::PermissionsExt};

use http::{HeaderMap, HeaderValue, Request, Response};
use tokio::{
    net::{UnixListener, UnixStream},
    runtime::Runtime,
};

pub const RESOURCE: &str = "example.com/gadget";
/// Set in a container that has been given the device.
pub const VARIABLE: &str = "GADGET";
const SOCKET: &str = "gadget.sock";

fn field(number: u8, content: impl AsRef<[u8]>) -> Vec<u8> {
    [&[number << 3 | 2, content.as_ref().len() as u8], content.as_ref()].concat()
}

fn framed(message: &[u8]) -> axum::body::Bytes {
    [&[0, 0, 0, 0, message.len() as u8], message].concat().into()
}

/// Serves until the result is dropped.
pub fn plug_in() -> Runtime {
    let (runtime, folder) = (Runtime::new().unwrap(), crate::folder().join("var-lib/kubelet/device-plugins"));
    runtime.block_on(async {
        let listener = UnixListener::bind(folder.join(SOCKET)).unwrap();
        fs::set_permissions(folder.join(SOCKET), fs::Permissions::from_mode(0o777)).unwrap();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(serve(stream));
            }
        });
        let kubelet = UnixStream::connect(folder.join("kubelet.sock")).await.unwrap();
        let (mut client, connection) = h2::client::handshake(kubelet).await.unwrap();
        tokio::spawn(connection);
        let request = Request::post("http://localhost/v1beta1.Registration/Register");
        let (answer, mut body) = client
            .send_request(request.header("content-type", "application/grpc").body(()).unwrap(), false)
            .unwrap();
        body.send_data(framed(&[field(1, "v1beta1"), field(2, SOCKET), field(3, RESOURCE)].concat()), true)
            .unwrap();
        answer.await.unwrap();
    });
    runtime
}

async fn serve(stream: UnixStream) -> Result<(), h2::Error> {
    let (mut connection, mut kept_open) = (h2::server::handshake(stream).await?, Vec::new());
    while let Some((request, mut respond)) = connection.accept().await.transpose()? {
        let method = request.uri().path().rsplit('/').next().unwrap_or_default();
        let message = match method {
            "ListAndWatch" => field(1, [field(1, "first"), field(2, "Healthy")].concat()),
            "Allocate" => field(1, field(1, [field(1, VARIABLE), field(2, "first")].concat())),
            _ => Vec::new(),
        };
        let head = Response::builder().header("content-type", "application/grpc").body(()).unwrap();
        let mut body = respond.send_response(head, false)?;
        body.send_data(framed(&message), false)?;
        if method != "ListAndWatch" {
            body.send_trailers(HeaderMap::from_iter([(
                "grpc-status".parse().unwrap(),
                HeaderValue::from(0),
            )]))?;
        }
        kept_open.push((request, body));
    }
    Ok(())
}
