//! A socket that never blocks the host, whatever the other side does.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;

use anyhow::Result;
use rustix::event::{PollFd, PollFlags};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::protocol::host::VERSION;
use crate::protocol::wire;

/// Bytes that wait for a reader to make room.
#[derive(Default)]
pub struct Outbox(VecDeque<u8>);

impl Outbox {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.0.extend(bytes);
    }

    pub fn flush(&mut self, mut to: impl Write) -> io::Result<()> {
        while !self.0.is_empty() {
            match to.write(self.0.as_slices().0) {
                Ok(0) => return Ok(()),
                Ok(count) => drop(self.0.drain(..count)),
                Err(error) if must_wait(&error) => return Ok(()),
                Err(error) => return Err(error),
            }
        }
        self.0.shrink_to(16 << 10);
        Ok(())
    }

    pub fn interest(&self) -> PollFlags {
        if self.0.is_empty() { PollFlags::IN } else { PollFlags::IN | PollFlags::OUT }
    }
}

pub fn must_wait(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}

pub struct Connection {
    stream: UnixStream,
    received: Vec<u8>,
    outbox: Outbox,
    greeted: bool,
    pub is_closed: bool,
}

impl Connection {
    pub fn accept(stream: UnixStream) -> Result<Self> {
        wire::check_peer(&stream)?;
        stream.set_nonblocking(true)?;
        let mut outbox = Outbox::default();
        outbox.push(&wire::greeting(VERSION));
        outbox.flush(&stream)?;
        Ok(Self { stream, received: Vec::new(), outbox, greeted: false, is_closed: false })
    }

    pub fn poll_fd(&self) -> PollFd<'_> {
        PollFd::new(&self.stream, self.outbox.interest())
    }

    pub fn is_backed_up(&self) -> bool {
        self.outbox.len() > 0
    }

    /// How much has arrived that is not yet a whole message.
    pub fn unfinished(&self) -> usize {
        self.received.len()
    }

    /// Writes and reads what it can.
    pub fn exchange(&mut self, scratch: &mut [u8]) {
        self.flush();
        match self.stream.read(scratch) {
            Ok(count @ 1..) => self.received.extend(&scratch[..count]),
            Err(error) if must_wait(&error) => {}
            _ => self.is_closed = true,
        }
    }

    pub fn send(&mut self, message: &impl Serialize) {
        match wire::encode(message) {
            Ok(frame) => self.outbox.push(&frame),
            Err(_) => self.is_closed = true,
        }
        self.flush();
    }

    fn flush(&mut self) {
        // The other side has gone, but what it sent last is still to be read.
        if self.outbox.flush(&self.stream).is_err() {
            self.outbox = Outbox::default();
        }
    }

    /// The next message that has arrived whole. One that makes no sense closes the connection.
    pub fn next<T: DeserializeOwned>(&mut self) -> Option<T> {
        self.parse().unwrap_or_else(|_| {
            self.is_closed = true;
            None
        })
    }

    fn parse<T: DeserializeOwned>(&mut self) -> Result<Option<T>> {
        if !self.greeted {
            let Some(greeting) = self.received.first_chunk() else { return Ok(None) };
            wire::check_greeting(*greeting, VERSION)?;
            self.received.drain(..wire::GREETING_LEN);
            self.greeted = true;
        }
        let Some(header) = self.received.first_chunk() else { return Ok(None) };
        let end = header.len() + wire::payload_length(*header)?;
        let Some(payload) = self.received.get(header.len()..end) else { return Ok(None) };
        let message = wire::decode(payload)?;
        self.received.drain(..end);
        self.received.shrink_to(64 << 10);
        Ok(Some(message))
    }
}
