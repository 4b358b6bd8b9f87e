//! A way to the API server that a test can cut.

use std::{
    fs, io,
    net::{Shutdown, TcpListener, TcpStream},
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
};

use batchgate_model::object::text;
use batchgate_tests::{Cluster, lock};
use serde_json::Value;

pub struct Relay {
    pub kubeconfig: PathBuf,
    /// None while it is cut.
    connections: Arc<Mutex<Option<Vec<TcpStream>>>>,
}

impl Relay {
    /// It starts cut.
    pub fn to(cluster: &Cluster) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let listening = listener.local_addr().unwrap();
        let mut config: Value = serde_json::from_slice(&fs::read(cluster.kubeconfig()).unwrap()).unwrap();
        let server = &mut config["clusters"][0]["cluster"]["server"];
        let upstream = text(server).trim_start_matches("https://").to_owned();
        *server = format!("https://{listening}").into();
        let kubeconfig = cluster.folder().join(format!("relay.{}.kubeconfig", listening.port()));
        fs::write(&kubeconfig, config.to_string()).unwrap();

        let relay = Self { kubeconfig, connections: Arc::default() };
        let connections = relay.connections.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let Some(open) = &mut *lock(&connections) else { continue };
                let server = TcpStream::connect(&upstream).unwrap();
                for ends in [[&client, &server], [&server, &client]] {
                    let [mut from, mut to] = ends.map(|end| end.try_clone().unwrap());
                    thread::spawn(move || io::copy(&mut from, &mut to));
                }
                open.extend([client, server]);
            }
        });
        relay
    }

    pub fn mend(&self) {
        lock(&self.connections).get_or_insert_default();
    }

    pub fn cut(&self) {
        lock(&self.connections).take().into_iter().flatten().for_each(|end| _ = end.shutdown(Shutdown::Both));
    }
}
