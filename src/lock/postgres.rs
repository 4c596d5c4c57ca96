//! Resources held as PostgreSQL advisory locks, by a thread that watches over its connections.

mod server;
mod tls;

use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::time::{sleep, timeout};
use tokio_postgres::Client;

use crate::text;
pub use server::Server;

const HEARTBEAT: Duration = Duration::from_secs(2);
/// A server that says nothing for this long counts as lost.
const RESPONSE_TIMEOUT: Duration = Duration::from_secs(10);
/// PostgreSQL cannot wait for any one of several locks, so the first in line asks this often.
const RETRY: Duration = Duration::from_millis(100);
/// The slot number that waiters queue for when a resource has several slots.
const QUEUE_SLOT: i32 = -1;

/// Turns off the role's time-outs, which must end neither the wait nor the hold. The server drops a
/// silent client after a minute, well after that client has stopped its command.
const SETTINGS: &str = "
    select set_config(name, value, false) from pg_settings join (values
        ('statement_timeout', '0'), ('lock_timeout', '0'), ('idle_session_timeout', '0'),
        ('transaction_timeout', '0'), ('tcp_user_timeout', '60000'), ('tcp_keepalives_idle', '30'),
        ('tcp_keepalives_interval', '5'), ('tcp_keepalives_count', '6')
    ) as wanted (name, value) using (name)";

/// The lock could not be had or kept, through no fault of the command.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unavailable(pub(super) String);

pub struct Request {
    pub name: String,
    pub slots: u32,
    pub server: Server,
}

pub enum Update {
    /// Others hold the resource `name`, and `by` describes them.
    Taken {
        name: String,
        by: String,
    },
    /// The slot of each resource, by name.
    Held(Vec<(String, u32)>),
    Failed(String),
}

/// Takes the locks, and keeps them until it is dropped.
pub struct Holder {
    checks: UnboundedSender<Sender<()>>,
}

impl Holder {
    /// Starts the thread that takes the locks. `who` is shown to those who wait on other machines.
    pub fn start(mut requests: Vec<Request>, who: String) -> Result<(Self, Receiver<Update>)> {
        // One order on every machine rules out a deadlock.
        requests.sort_by(|a, b| a.name.cmp(&b.name));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let (sender, updates) = mpsc::channel();
        let (checks, mut asked) = unbounded_channel();
        let hold = async move {
            let (closed, mut has_closed) = unbounded_channel();
            let mut session = Session { who, sender, closed, clients: Vec::new() };
            let failure = tokio::select! {
                biased;
                Some(failure) = has_closed.recv() => failure,
                result = session.hold(&requests, &mut asked) => match result {
                    Ok(()) => return,
                    Err(failure) => failure,
                },
            };
            let _ = session.sender.send(Update::Failed(text::one_line(&format!("{failure:#}"))));
            // The other locks stay until the command has been stopped.
            while asked.recv().await.is_some() {}
        };
        std::thread::Builder::new()
            .name("postgres".into())
            .spawn(move || runtime.block_on(hold))?;
        Ok((Self { checks }, updates))
    }

    /// Asks the servers whether every lock is still held.
    pub fn still_holds(&self) -> bool {
        let (yes, answer) = mpsc::channel();
        self.checks.send(yes).is_ok() && answer.recv().is_ok()
    }
}

struct Session {
    who: String,
    sender: Sender<Update>,
    closed: UnboundedSender<anyhow::Error>,
    clients: Vec<(String, Client)>,
}

impl Session {
    async fn hold(
        &mut self,
        requests: &[Request],
        asked: &mut UnboundedReceiver<Sender<()>>,
    ) -> Result<()> {
        let slots = tokio::select! {
            slots = self.take_all(requests) => slots?,
            None = asked.recv() => return Ok(()),
        };
        let _ = self.sender.send(Update::Held(slots));
        loop {
            let asker = match timeout(HEARTBEAT, asked.recv()).await {
                Ok(None) => return Ok(()),
                asker => asker.ok().flatten(),
            };
            self.check().await?;
            if let Some(asker) = asker {
                let _ = asker.send(());
            }
        }
    }

    async fn take_all(&mut self, requests: &[Request]) -> Result<Vec<(String, u32)>> {
        let mut slots = Vec::new();
        for request in requests {
            let name = &request.name;
            let (client, holders) = in_time(self.connect(request))
                .await
                .with_context(|| format!("cannot reach the PostgreSQL server of {name}"))?;
            let slot = self.wait_for_slot(&client, request, holders).await;
            slots.push((name.clone(), slot.with_context(|| lost(name))?));
            // The wait may have been long enough for an earlier connection to fall silent.
            self.check().await?;
            self.clients.push((name.clone(), client));
        }
        Ok(slots)
    }

    /// A new connection, and who holds the resource now.
    async fn connect(&self, request: &Request) -> Result<(Client, Vec<String>)> {
        let Server { config, tls } = &request.server;
        let (client, connection) =
            config.clone().application_name(&self.who).connect(tls.clone()).await?;
        let (closed, context) = (self.closed.clone(), lost(&request.name));
        tokio::spawn(async move {
            let error = connection.await.map_or_else(Into::into, |()| anyhow!("connection closed"));
            let _ = closed.send(error.context(context));
        });
        client.batch_execute(SETTINGS).await?;
        // This makes the server drop a waiter that has disconnected. Servers before version 14, or
        // on Windows, refuse it.
        let _ = client.batch_execute("set client_connection_check_interval = 2000").await;
        let holders = "
            select coalesce(nullif(application_name, ''), usename::text, 'another client')
            from pg_locks join pg_stat_activity using (pid)
            where locktype = 'advisory' and granted and datname = current_database()
                and classid::int = $1 and objid::int >= 0 and objsubid = 2";
        let rows = client.query(holders, &[&key(&request.name)]).await?;
        Ok((client, rows.iter().map(|row| row.try_get(0)).collect::<Result<_, _>>()?))
    }

    async fn wait_for_slot(
        &self,
        client: &Client,
        request: &Request,
        holders: Vec<String>,
    ) -> Result<u32> {
        let mut slot = std::pin::pin!(take_slot(client, key(&request.name), request.slots));
        // A holder that has just ended needs a moment to go, and a distant server to answer.
        let limit = if holders.len() >= request.slots as usize { RETRY } else { HEARTBEAT };
        if let Ok(slot) = timeout(limit, &mut slot).await {
            return slot;
        }
        let by = if holders.is_empty() { "another client".into() } else { holders.join(" and ") };
        let _ =
            self.sender.send(Update::Taken { name: request.name.clone(), by: text::one_line(&by) });
        slot.await
    }

    /// Checks that every lock is still held. Asking for the lock itself, and not just for an
    /// answer, also exposes a pooler that hands each query to another server process.
    async fn check(&self) -> Result<()> {
        for (name, client) in &self.clients {
            let ours = "select from pg_locks where locktype = 'advisory' and granted
                and pid = pg_backend_pid() and classid::int = $1";
            let check = async {
                let rows = client.query(ours, &[&key(name)]).await?;
                ensure!(!rows.is_empty(), "the session changed; connect without a pooler");
                Ok(())
            };
            in_time(check).await.with_context(|| lost(name))?;
        }
        Ok(())
    }
}

async fn take_slot(client: &Client, key: i32, slots: u32) -> Result<u32> {
    let first = if slots == 1 { 0 } else { QUEUE_SLOT };
    client.batch_execute(&format!("select pg_advisory_lock({key}, {first})")).await?;
    if slots == 1 {
        return Ok(0);
    }
    let any = "select slot from generate_series(0, $2::int - 1) as slot
        where pg_try_advisory_lock($1, slot) limit 1";
    loop {
        if let Some(row) = client.query_opt(any, &[&key, &(slots as i32)]).await? {
            client
                .batch_execute(&format!("select pg_advisory_unlock({key}, {QUEUE_SLOT})"))
                .await?;
            return Ok(row.try_get::<_, i32>(0)? as u32);
        }
        sleep(RETRY).await;
    }
}

/// The first half of the advisory lock's key; the slot is the second. docs/locks.md promises it to
/// other programs.
fn key(name: &str) -> i32 {
    let digest = Sha256::digest(format!("spinney:{name}"));
    i32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]])
}

fn lost(name: &str) -> String {
    format!("lost the PostgreSQL connection for {name}")
}

async fn in_time<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    timeout(RESPONSE_TIMEOUT, work)
        .await
        .map_err(|_| anyhow!("no answer in {}s", RESPONSE_TIMEOUT.as_secs()))?
}
