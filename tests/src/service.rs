//! The stand-in for the webhook's Service. Like a real one, it learns of a pod's readiness late.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::net::{TcpListener, TcpStream};

use crate::{client::RUNTIME, free_port, https, lock};

const PROBE: Duration = Duration::from_millis(300);

#[derive(Default)]
struct Endpoints {
    /// Each HTTPS port, with the port of its probes.
    known: BTreeMap<u16, u16>,
    ready: BTreeSet<u16>,
}

pub struct Service {
    pub port: u16,
    endpoints: Arc<Mutex<Endpoints>>,
    accepting: tokio::task::JoinHandle<()>,
}

impl Service {
    pub fn start() -> Self {
        let (port, endpoints) = (free_port(), Arc::new(Mutex::new(Endpoints::default())));
        let probed = Arc::downgrade(&endpoints);
        std::thread::spawn(move || {
            while let Some(endpoints) = probed.upgrade() {
                let mut ports = lock(&endpoints).known.clone();
                ports.retain(|_, probes| https::plain_get(*probes, "/readyz").is_some());
                lock(&endpoints).ready = ports.into_keys().collect();
                std::thread::sleep(PROBE);
            }
        });
        let listener = RUNTIME.block_on(TcpListener::bind(("127.0.0.1", port))).expect("the port is free");
        Self { port, endpoints: endpoints.clone(), accepting: RUNTIME.spawn(accept(listener, endpoints)) }
    }

    pub fn add(&self, port: u16, probes: u16) {
        lock(&self.endpoints).known.insert(port, probes);
    }

    pub fn remove(&self, port: u16) {
        lock(&self.endpoints).known.remove(&port);
    }

    pub fn sends_to(&self, port: u16) -> bool {
        lock(&self.endpoints).ready.contains(&port)
    }
}

impl Drop for Service {
    fn drop(&mut self) {
        self.accepting.abort();
    }
}

/// The ready pods take turns, so that chance leaves none of them without a connection.
async fn accept(listener: TcpListener, endpoints: Arc<Mutex<Endpoints>>) {
    let mut last = 0;
    while let Ok((mut client, _)) = listener.accept().await {
        let ready = lock(&endpoints).ready.clone();
        let Some(&port) = ready.range(last + 1..).next().or(ready.first()) else { continue };
        last = port;
        tokio::spawn(async move {
            let mut replica = TcpStream::connect(("127.0.0.1", port)).await?;
            client.set_nodelay(true).and(replica.set_nodelay(true))?;
            tokio::io::copy_bidirectional(&mut client, &mut replica).await
        });
    }
}
