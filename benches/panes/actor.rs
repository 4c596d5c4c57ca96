//! The program in every pane: this benchmark again, which prints what it is told to over a socket.
//!
//! Each thing that is waited for is one letter that nothing else prints, so that it arrives whole
//! however a contender redraws.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::termios::{self, LocalModes, OptionalActions};

pub const ROLE: &str = "actor";
pub const FLOOD_BYTES: usize = 25_000_000;
pub const FLOOD_END: char = 'Ω';
const FRAME: Duration = Duration::from_micros(33_333);

/// Ends the lines of a pane.
pub fn signature(pane: usize) -> char {
    char::from_u32('Ա' as u32 + pane as u32).unwrap()
}

pub fn echo_of(key: u8) -> char {
    char::from_u32('а' as u32 + u32::from(key % 32)).unwrap()
}

pub struct Actor(UnixStream);

impl Actor {
    pub fn accept(listener: &UnixListener) -> Self {
        let mut watched = [PollFd::new(listener, PollFlags::IN)];
        let ready = rustix::event::poll(&mut watched, Some(&Timespec { tv_sec: 20, tv_nsec: 0 }));
        assert_eq!(ready, Ok(1), "a pane's program did not start");
        let mut actor = Self(listener.accept().unwrap().0);
        actor.wait();
        actor
    }

    /// `lines COUNT PANE`, `load`, `flood` or `redraw FRAMES PANE`.
    pub fn order(&mut self, order: &str) {
        self.0.write_all(format!("{order}\n").as_bytes()).unwrap();
    }

    /// Until it has carried out an order.
    pub fn wait(&mut self) {
        self.0.read_exact(&mut [0]).unwrap();
    }
}

/// Ends when the socket closes.
pub fn act(socket: &str) {
    let mut settings = termios::tcgetattr(io::stdin()).unwrap();
    settings.local_modes.remove(LocalModes::ICANON | LocalModes::ECHO);
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &settings).unwrap();
    std::thread::spawn(|| {
        for key in io::stdin().lock().bytes().map_while(Result::ok) {
            print(&format!("\r{}", echo_of(key)));
        }
    });
    let mut director = &UnixStream::connect(socket).unwrap();
    let mut log = String::new();
    director.write_all(&[0]).unwrap();
    for order in BufReader::new(director).lines().map_while(Result::ok) {
        let words: Vec<_> = order.split(' ').collect();
        let number = |at: usize| words[at].parse::<usize>().unwrap();
        match words[0] {
            "lines" => {
                let lines: String = (0..number(1)).map(|at| log_line(at) + "\n").collect();
                print(&format!("{lines}{}\n", signature(number(2))));
            }
            "load" => {
                let mut lines = (0..).map(|at| log_line(at) + "\n");
                while log.len() < FLOOD_BYTES {
                    log.extend(lines.next());
                }
            }
            "flood" => print(&format!("{log}{FLOOD_END}\n")),
            "redraw" => redraw(number(1), number(2)),
            other => panic!("unknown order {other}"),
        }
        director.write_all(&[0]).unwrap();
    }
}

/// In one write, which `stdout` would split at the last line end.
fn print(text: &str) {
    File::from(io::stdout().as_fd().try_clone_to_owned().unwrap()).write_all(text.as_bytes()).ok();
}

/// About 100 columns, in four colours.
fn log_line(number: usize) -> String {
    let (color, level) = [(32, "INFO "), (33, "WARN "), (31, "ERROR"), (36, "DEBUG")][number % 4];
    let (id, detail) = (number.wrapping_mul(2_654_435_761) as u32, "retried ".repeat(number % 5));
    format!(
        "\x1b[2m{number:08}\x1b[0m \x1b[1;{color}m{level}\x1b[0m \x1b[38;5;{}mshop::orders::checkout\x1b[0m \
         request {id:08x} {detail}finished with status 200 in {} ms",
        16 + number % 216,
        number % 997,
    )
}

/// Rewrites 20 rows 30 times a second, out of step with the other panes.
fn redraw(frames: usize, pane: usize) {
    let start = Instant::now() + FRAME * pane as u32 / 16;
    for frame in 0..frames {
        std::thread::sleep(
            (start + FRAME * frame as u32).saturating_duration_since(Instant::now()),
        );
        let rows: String = (0..20).map(|row| log_line(frame * 21 + row) + "\x1b[K\n").collect();
        print(&format!("\x1b7\x1b[H{rows}\x1b8"));
    }
}
