//! Loopback ports that no other test, in this process or another, is given.

use std::{
    net::{TcpListener, UdpSocket},
    ops::Range,
    sync::Mutex,
};

use crate::lock;

/// Below the kernel's ephemeral range, where no outgoing connection can take a port before its server does.
const FIRST: u16 = 12_000;
const BLOCKS: u16 = 200;
const BLOCK: u16 = 100;

/// A server binds its port some time after it is chosen, so seeing that it is free is not enough. A
/// process claims a whole block by binding the block's first port for UDP, and keeps it until it exits.
struct Claimed {
    claims: Vec<UdpSocket>,
    unused: Range<u16>,
}

pub fn free_port() -> u16 {
    static CLAIMED: Mutex<Claimed> = Mutex::new(Claimed { claims: Vec::new(), unused: 0..0 });
    let mut claimed = lock(&CLAIMED);
    loop {
        if let Some(port) = claimed.unused.find(|port| TcpListener::bind(("127.0.0.1", *port)).is_ok()) {
            return port;
        }
        let (first, claim) = claim_a_block();
        claimed.claims.push(claim);
        claimed.unused = first..first + BLOCK;
    }
}

fn claim_a_block() -> (u16, UdpSocket) {
    let start = fastrand::u16(..BLOCKS);
    (start..start + BLOCKS)
        .map(|block| FIRST + block % BLOCKS * BLOCK)
        .find_map(|first| Some((first, UdpSocket::bind(("127.0.0.1", first)).ok()?)))
        .expect("a free block of ports")
}
