//! Passes the driver's output on from the job's folder. It has a thread of its own, so that a slow
//! reader holds up neither the job nor its cancellation.

use std::{
    fs::File,
    io::{self, ErrorKind, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::JoinHandle,
    time::Duration,
};

const TICK: Duration = Duration::from_millis(200);

pub struct Relay {
    running: Sender<()>,
    thread: JoinHandle<bool>,
}

impl Relay {
    pub fn start(folder: &str) -> Self {
        let (running, finish) = mpsc::channel();
        let folder = PathBuf::from(folder);
        let thread = std::thread::spawn(move || {
            let (mut out, mut errors) = (0, 0);
            loop {
                let is_last = finish.recv_timeout(TICK) != Err(RecvTimeoutError::Timeout);
                let passed = [
                    pass_on(&folder.join("stderr"), &mut errors, io::stderr()),
                    pass_on(&folder.join("stdout"), &mut out, io::stdout()),
                ];
                if is_last {
                    return passed.iter().all(Result::is_ok);
                }
            }
        });
        Self { running, thread }
    }

    /// Passes on the rest. Returns whether all of it was taken.
    pub fn finish(self) -> bool {
        drop(self.running);
        self.thread.join().unwrap_or(false)
    }
}

/// The file is opened anew each time, which is when NFS shows what another host has added.
fn pass_on(path: &Path, passed: &mut u64, mut to: impl Write) -> io::Result<()> {
    let mut file = match File::open(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        file => file?,
    };
    file.seek(SeekFrom::Start(*passed))?;
    *passed += io::copy(&mut file, &mut to)?;
    to.flush()
}
