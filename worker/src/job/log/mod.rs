//! A job's output. It is spooled to a file, so that a step never waits for the server, and sent on from there.

mod commands;
mod filter;
mod masks;
mod spellings;

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use lockstep_protocol::{Ending, Lease, MAX_LOG_CHUNK_BYTES};
use lockstep_store::Owner;
use tokio::net::unix::pipe;
use tokio::sync::watch;

use super::Halt;
use filter::{Filter, Said};
use masks::Masks;

/// The most that a pipe can be made to hold without privileges, so one read empties it.
const PIPE_BYTES: usize = 1 << 20;

pub struct Log {
    pipe: pipe::Receiver,
    path: PathBuf,
    spool: File,
    /// Whoever holds it may read the pipe and append.
    inlet: Mutex<Inlet>,
    extent: watch::Sender<Extent>,
    max_bytes: u64,
    halt: Halt,
}

struct Inlet {
    buffer: Vec<u8>,
    filter: Filter,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    bytes: u64,
    ends_mid_line: bool,
    is_closed: bool,
}

impl Log {
    /// Returns the log, and the end of its pipe that the job writes to.
    pub fn open(directory: &Path, max_bytes: u64, account: Option<Owner>, halt: Halt) -> Result<(Arc<Self>, OwnedFd)> {
        let path = directory.join("log");
        let create = |()| File::options().read(true).write(true).create_new(true).mode(0o600).open(&path);
        let spool = std::fs::create_dir_all(directory).and_then(create);
        let spool = spool.with_context(|| format!("cannot create {}", path.display()))?;
        let (reader, writer) = io::pipe()?;
        // A larger pipe is only faster, and the kernel may refuse one.
        let _ = rustix::pipe::fcntl_setpipe_size(&reader, PIPE_BYTES);
        if let Some(account) = account {
            // Or `echo > /dev/stderr`, which opens the pipe anew, would be refused.
            std::os::unix::fs::fchown(&writer, Some(account.uid), Some(account.gid))?;
        }
        let log = Arc::new(Self {
            pipe: pipe::Receiver::from_owned_fd(reader.into())?,
            path,
            spool,
            inlet: Mutex::new(Inlet { buffer: vec![0; PIPE_BYTES], filter: Filter::default() }),
            extent: watch::Sender::default(),
            max_bytes,
            halt,
        });
        tokio::spawn(log.clone().pump());
        Ok((log, writer.into()))
    }

    /// Adds a line of the worker's own, after all that the job has printed so far.
    pub fn say(&self, line: &str) {
        let mut inlet = self.settle();
        let start = if self.extent.borrow().ends_mid_line { "\n" } else { "" };
        inlet.filter.sink.write(format!("{start}{line}\n").as_bytes());
        inlet.filter.flush();
        self.spill(&mut inlet);
    }

    /// An error may quote the start of a value.
    pub fn say_error(&self, error: &impl std::fmt::Display) {
        self.say(&self.excerpt(format!("Error: {error}"), usize::MAX));
    }

    /// The log's length, with all that the job has printed so far.
    pub fn mark(&self) -> u64 {
        drop(self.settle());
        self.extent.borrow().bytes
    }

    /// What has been printed since a mark.
    pub fn since(&self, start: u64) -> String {
        self.between(start, self.mark()).and_then(io::read_to_string).unwrap_or_default().trim().to_owned()
    }

    pub fn mask(&self, secret: &str) {
        let mut inlet = self.settle();
        inlet.filter.sink.mask(secret);
        self.spill(&mut inlet);
    }

    /// Calls `work` only if there is something to mask.
    pub fn with_masks(&self, work: impl FnOnce(&mut Masks)) {
        let masks = &mut self.settle().filter.sink.masks;
        if !masks.is_empty() {
            work(masks);
        }
    }

    pub fn has_secret(&self, text: &str) -> bool {
        let mut has_one = false;
        self.with_masks(|masks| has_one = masks.hide(&mut text.to_owned()));
        has_one
    }

    /// The start of a text. It is masked before it is cut, or the cut could leave a secret's first half.
    pub fn excerpt(&self, mut text: String, max_chars: usize) -> String {
        self.with_masks(|masks| masks.hide_pieces(&mut text));
        text.chars().take(max_chars).collect()
    }

    pub fn end_step(&self) -> Said {
        self.settle().filter.end_step()
    }

    pub fn between(&self, start: u64, end: u64) -> io::Result<impl Read + use<>> {
        let mut file = File::open(&self.path)?;
        file.seek(SeekFrom::Start(start))?;
        Ok(file.take(end - start))
    }

    pub fn close(&self) {
        self.mark();
        self.extent.send_modify(|extent| extent.is_closed = true);
    }

    /// Sends the log as it grows, until it is closed and the server has all of it.
    pub async fn upload(self: Arc<Self>, lease: Lease, interval: Duration) -> Result<()> {
        const CHUNK: u64 = MAX_LOG_CHUNK_BYTES as u64;
        let (mut extent, mut sent) = (self.extent.subscribe(), 0);
        loop {
            extent.wait_for(|extent| extent.bytes > sent || extent.is_closed).await?;
            let worth_sending = extent.wait_for(|extent| extent.bytes - sent >= CHUNK || extent.is_closed);
            drop(tokio::time::timeout(interval, worth_sending).await);
            let length = CHUNK.min(extent.borrow().bytes - sent);
            if length == 0 {
                return Ok(());
            }
            let log = self.clone();
            let frame = tokio::task::spawn_blocking(move || {
                let mut text = vec![0; length as usize];
                log.spool.read_exact_at(&mut text, sent)?;
                zstd::bulk::compress(&text, 1)
            });
            lease.append_log(sent, frame.await??.into()).await?;
            sent += length;
        }
    }

    /// Ends when the job's last process has closed the pipe.
    async fn pump(self: Arc<Self>) {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| self.drain(&mut self.inlet.lock().unwrap_or_else(PoisonError::into_inner))) {
                Ok(1..) => tokio::task::consume_budget().await,
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(0) | Err(_) => return,
            }
        }
    }

    /// Takes in all that the job has printed so far.
    fn settle(&self) -> MutexGuard<'_, Inlet> {
        let mut inlet = self.inlet.lock().unwrap_or_else(PoisonError::into_inner);
        let _ = self.drain(&mut inlet);
        inlet.filter.flush();
        self.spill(&mut inlet);
        inlet
    }

    fn drain(&self, inlet: &mut Inlet) -> io::Result<usize> {
        let length = rustix::io::read(&self.pipe, &mut *inlet.buffer)?;
        inlet.filter.feed(&inlet.buffer[..length]);
        self.spill(inlet);
        Ok(length)
    }

    fn spill(&self, Inlet { filter: Filter { sink, .. }, .. }: &mut Inlet) {
        self.append(&sink.out);
        sink.out.clear();
        if let Some(overflow) = &sink.overflow {
            self.halt.raise(Ending::Failed(overflow.to_string()));
        }
    }

    fn append(&self, text: &[u8]) {
        let Extent { bytes, is_closed, .. } = *self.extent.borrow();
        let room = usize::try_from(self.max_bytes - bytes).unwrap_or(usize::MAX);
        if text.len() > room {
            let limit = ByteSize(self.max_bytes);
            let cause =
                format!("Its log passed the limit of {limit}. Print less, or raise the server's limits.log_size.");
            self.halt.raise(Ending::Failed(cause));
        }
        let text = &text[..text.len().min(room)];
        if text.is_empty() || is_closed {
            return;
        }
        match self.spool.write_all_at(text, bytes) {
            Ok(()) => self.extent.send_modify(|extent| {
                extent.bytes += text.len() as u64;
                extent.ends_mid_line = !text.ends_with(b"\n");
            }),
            Err(error) => self.halt.raise(Ending::Abandoned(format!("cannot write {}: {error}", self.path.display()))),
        }
    }
}
