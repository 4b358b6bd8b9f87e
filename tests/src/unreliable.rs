//! A proxy in front of the API server that makes it unreliable.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use axum::{
    Json, Router,
    body::Body,
    extract::Request,
    http::{Method, StatusCode, header::HOST},
    response::{IntoResponse, Response},
};
use serde_json::json;

use crate::{Cluster, client::RUNTIME, free_port, lock};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    Conflict,
    TooManyRequests,
    /// The write is made, and its answer is an error.
    LostAnswer,
    ExpiredWatch,
}

pub struct Proxy {
    /// How many calls in a hundred fail.
    pub percent: u8,
    pub random: fastrand::Rng,
    pub faults: BTreeMap<Fault, u32>,
    /// While this is set, no pod can be deleted in that namespace.
    pub keeps_pods_in: Option<&'static str>,
}

impl Cluster {
    /// The pods of batchgate that start from now on go through the proxy.
    pub fn make_api_unreliable(&self, percent: u8, seed: u64) -> Arc<Mutex<Proxy>> {
        let proxy = Arc::new(Mutex::new(Proxy {
            percent,
            random: fastrand::Rng::with_seed(seed),
            faults: BTreeMap::new(),
            keeps_pods_in: None,
        }));
        let (port, state) = (free_port(), proxy.clone());
        let anonymous = self.folder().join("anonymous.kubeconfig");
        self.access.write_kubeconfig(&anonymous, "");
        let upstream = crate::Client::new(&anonymous).api().client();
        let routes = Router::new().fallback(async move |request| relay(&upstream, &state, request).await);
        let listener =
            RUNTIME.block_on(tokio::net::TcpListener::bind(("127.0.0.1", port))).expect("the port is free");
        RUNTIME.spawn(axum::serve(listener, routes).into_future());
        *lock(&self.detour) = Some(format!("http://127.0.0.1:{port}"));
        proxy
    }
}

impl Proxy {
    fn draw(&mut self, is_write: bool, is_watch: bool) -> Option<Fault> {
        let (possible, percent) = match (is_write, is_watch) {
            (true, _) => {
                (&[Fault::Conflict, Fault::TooManyRequests, Fault::LostAnswer][..], self.percent * 3)
            }
            (_, true) => (&[Fault::ExpiredWatch][..], self.percent * 4),
            _ => (&[Fault::TooManyRequests][..], self.percent),
        };
        let fault = *self.random.choice(possible)?;
        if self.random.u8(..100) >= percent {
            return None;
        }
        *self.faults.entry(fault).or_default() += 1;
        Some(fault)
    }
}

async fn relay(upstream: &kube::Client, proxy: &Mutex<Proxy>, request: Request) -> Response {
    let (mut head, body) = request.into_parts();
    let uri = head.uri.to_string();
    let fault = lock(proxy).draw(head.method != Method::GET, uri.contains("watch=true"));
    let status = |code: u16, reason: &str| json!({"kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason});
    let failure = |code: StatusCode, reason| (code, Json(status(code.as_u16(), reason))).into_response();
    let kept = lock(proxy).keeps_pods_in.map(|namespace| format!("/namespaces/{namespace}/pods/"));
    if head.method == Method::DELETE && kept.is_some_and(|path| uri.contains(&path)) {
        return failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError");
    }
    match fault {
        Some(Fault::Conflict) => return failure(StatusCode::CONFLICT, "Conflict"),
        Some(Fault::TooManyRequests) => return failure(StatusCode::TOO_MANY_REQUESTS, "TooManyRequests"),
        Some(Fault::ExpiredWatch) => {
            return format!("{}\n", json!({"type": "ERROR", "object": status(410, "Expired")}))
                .into_response();
        }
        Some(Fault::LostAnswer) | None => {}
    }
    // Short watches are started often, and so have many chances to expire.
    head.uri = uri.replace("timeoutSeconds=290", "timeoutSeconds=4").parse().expect("still a URI");
    head.headers.remove(HOST);
    let body = axum::body::to_bytes(body, usize::MAX).await.unwrap_or_default();
    match upstream.send(Request::from_parts(head, body.into())).await {
        Ok(answer) if fault.is_none() => answer.map(Body::new),
        _ => failure(StatusCode::INTERNAL_SERVER_ERROR, "InternalError"),
    }
}
