//! Finds OSC sequences in a program's output before the emulator does: it drops the ones that it
//! does not know, and would buffer one without an end for ever.

/// A longer sequence is cut off. This is room for a large clipboard.
const LONGEST: usize = 1 << 20;
const LONGEST_STATUS: usize = 8 << 10;
const STATUS: &[u8] = b"7501;";
const ESC: u8 = 0x1b;

pub enum Piece<'a> {
    Output(&'a [u8]),
    /// The body of an OSC 7501 sequence.
    Status(String),
}

#[derive(Default)]
pub struct Scanner {
    after_escape: bool,
    /// The length so far of the sequence that is open.
    open: Option<usize>,
    start: Vec<u8>,
}

impl Scanner {
    pub fn scan(&mut self, mut bytes: &[u8], mut found: impl FnMut(Piece)) {
        while let Some(&last) = bytes.last() {
            let Some(length) = self.open else {
                let body = if self.after_escape && bytes[0] == b']' {
                    Some(1)
                } else {
                    let mut brackets = memchr::memchr_iter(b']', bytes);
                    brackets.find(|&at| at > 0 && bytes[at - 1] == ESC).map(|at| at + 1)
                };
                self.after_escape = body.is_none() && last == ESC;
                self.open = body.map(|_| 0);
                let (before, rest) = bytes.split_at(body.unwrap_or(bytes.len()));
                found(Piece::Output(before));
                bytes = rest;
                continue;
            };
            let end = bytes.iter().position(|byte| matches!(byte, 0x07 | 0x18 | 0x1a | &ESC));
            let (body, rest) = bytes.split_at(end.unwrap_or(bytes.len()));
            let within = |limit: usize| &body[..body.len().min(limit.saturating_sub(length))];
            found(Piece::Output(within(LONGEST)));
            self.start.extend(within(LONGEST_STATUS));
            self.open = end.is_none().then_some(length.saturating_add(body.len()));
            if end.is_some() {
                if let Some(status) = self.start.strip_prefix(STATUS) {
                    found(Piece::Status(String::from_utf8_lossy(status).into_owned()));
                }
                self.start.clear();
            }
            bytes = rest;
        }
    }
}
