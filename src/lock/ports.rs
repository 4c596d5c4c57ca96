//! Gives each session ten ports that no other session has, in any repository.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use rustix::io::{Errno, FdFlags};
use rustix::net::{AddressFamily, SocketType};
use serde::{Deserialize, Serialize};

use super::table::lock_dir;
use crate::config::ports::COUNT as BLOCK;
use crate::project::Project;
use crate::{files, text};

/// Above the usual ports of servers, and below those that systems pick for outgoing connections.
const PORTS: Range<u16> = 20_000..30_000;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Owner {
    git_dir: PathBuf,
    session: u64,
}

/// Reserves the session's ports and returns the first. They are free when first given, and stay the
/// session's until released.
pub fn claim(project: &Project, session_id: u64) -> Result<u16> {
    let owner = Owner { git_dir: project.git_dir.clone(), session: session_id };
    edit(project, |blocks| {
        if let Some((&first, _)) = blocks.iter().find(|(_, other)| **other == owner) {
            return Ok(first);
        }
        let candidates = candidates(&owner);
        let unclaimed = candidates.iter().filter(|first| !blocks.contains_key(first));
        // Ports of repositories that seem gone are taken last, since one may only be on a disk that
        // is unplugged.
        let abandoned = candidates
            .iter()
            .filter(|first| blocks.get(first).is_some_and(|other| !other.git_dir.exists()));
        let free = unclaimed.chain(abandoned).find(|&&first| (first..first + BLOCK).all(is_free));
        let &first = free.with_context(|| {
            format!("no {BLOCK} ports in a row are free in {PORTS:?}; land or discard a session")
        })?;
        blocks.insert(first, owner);
        Ok(first)
    })
}

pub fn release(project: &Project, session_id: u64) -> Result<()> {
    let owner = Owner { git_dir: project.git_dir.clone(), session: session_id };
    edit(project, |blocks| {
        blocks.retain(|_, other| *other != owner);
        Ok(())
    })
}

/// Transfers a repository's ports to the new path of its git folder, after a move.
pub fn transfer(project: &Project, from: &Path, to: &Path) -> Result<()> {
    edit(project, |blocks| {
        let moved = blocks.values_mut().filter(|owner| owner.git_dir == from);
        moved.for_each(|owner| owner.git_dir = to.into());
        Ok(())
    })
}

fn edit<T>(
    project: &Project,
    change: impl FnOnce(&mut BTreeMap<u16, Owner>) -> Result<T>,
) -> Result<T> {
    let dir = project.home.join("ports");
    let _guard = lock_dir(&dir)?;
    let path = dir.join("claims.json");
    let text = files::read_text(&path, 16 << 20)?;
    let before: BTreeMap<u16, Owner> = serde_json::from_str(text.as_deref().unwrap_or("{}"))
        .with_context(|| format!("{} is damaged; repair or remove it", path.display()))?;
    let mut blocks = before.clone();
    let answer = change(&mut blocks)?;
    if blocks != before {
        files::write_durable(&path, serde_json::to_vec_pretty(&blocks)?)?;
    }
    Ok(answer)
}

/// The blocks of ports to try. Each owner starts at a different one, so that users who share a
/// machine seldom collide.
fn candidates(owner: &Owner) -> Vec<u16> {
    let mut firsts: Vec<u16> = PORTS.step_by(BLOCK.into()).collect();
    let name = format!("{} {}", owner.git_dir.display(), owner.session);
    let start = text::numeric_fingerprint(name) as usize % firsts.len();
    firsts.rotate_left(start);
    if let Some(ephemeral) = ephemeral_ports() {
        firsts.sort_by_key(|&first| (first..first + BLOCK).any(|port| ephemeral.contains(&port)));
    }
    firsts
}

/// Where Linux is set to pick ports for outgoing connections.
fn ephemeral_ports() -> Option<RangeInclusive<u16>> {
    let range = std::fs::read_to_string("/proc/sys/net/ipv4/ip_local_port_range").ok()?;
    let (low, high) = range.trim().split_once(char::is_whitespace)?;
    Some(low.parse().ok()?..=high.trim().parse().ok()?)
}

/// Whether `port` can be bound. It does not listen, since a firewall would ask the user about that.
fn is_free(port: u16) -> bool {
    let bind = |family, address: SocketAddr| {
        let socket = rustix::net::socket(family, SocketType::STREAM, None)?;
        rustix::io::fcntl_setfd(&socket, FdFlags::CLOEXEC)?;
        rustix::net::bind(&socket, &address)
    };
    bind(AddressFamily::INET, (Ipv4Addr::UNSPECIFIED, port).into()) != Err(Errno::ADDRINUSE)
        && bind(AddressFamily::INET6, (Ipv6Addr::UNSPECIFIED, port).into()) != Err(Errno::ADDRINUSE)
}
