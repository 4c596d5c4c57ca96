//! One client: reads its request and writes the answers.

mod actions;
mod agents;
mod caches;
mod checkpoints;
mod comments;
pub mod create;
mod database;
mod dropping;
mod files;
mod finished;
mod history;
mod inbox;
mod issues;
pub mod kept;
mod lookup;
mod output;
mod queries;
mod repository;
mod serving;
pub mod shell;
mod slow_removal;

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::net::unix::OwnedWriteHalf;
use tokio::sync::Semaphore;
use tokio::time::timeout;

use super::handle::{Handle, shut_down};
use super::services::pools::Upkeep;
use crate::daemon::{Daemon, overview};
use crate::error::Error;
use crate::protocol::daemon::{Answer, Ask, GetEvents, Request, VERSION};
use crate::protocol::wire;

/// A client that says nothing must not keep the daemon alive.
const REQUEST_PATIENCE: Duration = Duration::from_secs(30);
/// Room for the longest prompt beside the largest environment.
const LARGEST_REQUEST: usize = 8 << 20;
const SMALL_REQUEST: usize = 256 << 10;
/// Larger requests take turns, so that clients that never finish hold little memory between them.
static LARGE_REQUESTS: Semaphore = Semaphore::const_new(4);

pub async fn serve(stream: UnixStream, daemon: Handle) {
    if let Err(error) = handle_connection(stream, &daemon).await {
        tracing::debug!("dropped a client: {error:#}");
    }
}

async fn handle_connection(stream: UnixStream, daemon: &Handle) -> Result<()> {
    let stream = stream.into_std()?;
    wire::check_peer(&stream)?;
    let (mut reader, mut writer) = UnixStream::from_std(stream)?.into_split();
    writer.write_all(&wire::greeting(VERSION)).await?;
    let request = read_request(&mut reader).await?;
    // A command is carried out even if its client has not stayed for the answer.
    let is_command = matches!(
        request,
        Request::New(_)
            | Request::Act(_)
            | Request::ActOnAll(_)
            | Request::ActTogether(_)
            | Request::AnswerItem(_)
            | Request::Resolve(_)
            | Request::HandOff(_)
            | Request::ChangeReview(_)
            | Request::AddComment(_)
            | Request::Free(_)
            | Request::FreeCaches(_)
            | Request::OpenShell(_)
            | Request::Serve(_)
            | Request::StopServing(_)
            | Request::ResetDatabase(_)
            | Request::DropParts(_)
            | Request::UndoDrop(_)
            | Request::Rewind(_)
            | Request::InitConfig(_)
            | Request::EndLockHolder(_)
            | Request::PutWaitersFirst(_)
            | Request::Shutdown(_)
    );
    tokio::select! {
        biased;
        answered = answer(request, Client(writer), daemon) => answered,
        _ = reader.read_u8(), if !is_command => Ok(()),
    }
}

async fn read_request(from: &mut (impl AsyncRead + Unpin)) -> Result<Request> {
    let (mut greeting, mut header) = ([0; wire::GREETING_LEN], [0; 4]);
    timeout(REQUEST_PATIENCE, from.read_exact(&mut greeting)).await??;
    wire::check_greeting(greeting, VERSION)?;
    timeout(REQUEST_PATIENCE, from.read_exact(&mut header)).await??;
    let length = wire::payload_length(header)?;
    ensure!(length <= LARGEST_REQUEST, "its request is over {} MiB", LARGEST_REQUEST >> 20);
    let _turn = if length > SMALL_REQUEST { Some(LARGE_REQUESTS.acquire().await?) } else { None };
    let request = timeout(REQUEST_PATIENCE, read_payload(from, length)).await??;
    request.ok_or_else(|| anyhow!("its request was cut short"))
}

async fn answer(request: Request, mut client: Client, daemon: &Handle) -> Result<()> {
    match request {
        Request::Watch(_) => watch(&mut client, daemon).await,
        Request::GetEvents(request) => events(request, &mut client, daemon).await,
        Request::List(request) => client.reply(queries::list, daemon, request).await,
        Request::GetFinished(request) => client.reply(finished::page, daemon, request).await,
        Request::Show(request) => client.reply(queries::show, daemon, request).await,
        Request::Find(request) => client.reply(queries::find, daemon, request).await,
        Request::Wait(request) => client.reply(queries::wait, daemon, request).await,
        Request::GetReview(request) => client.reply(queries::review, daemon, request).await,
        Request::GetOpening(request) => client.reply(queries::opening, daemon, request).await,
        Request::GetPatch(request) => client.reply(queries::patch, daemon, request).await,
        Request::ChangeReview(request) => client.reply(comments::change, daemon, request).await,
        Request::AddComment(request) => client.reply(comments::add_comment, daemon, request).await,
        Request::GetComments(request) => client.reply(comments::comments, daemon, request).await,
        Request::GetCheckpoints(request) => client.reply(checkpoints::list, daemon, request).await,
        Request::GetChangesSince(request) => {
            client.reply(checkpoints::changes, daemon, request).await
        }
        Request::GetPatchSince(request) => client.reply(checkpoints::patch, daemon, request).await,
        Request::NoteLook(request) => client.reply(checkpoints::note_look, daemon, request).await,
        Request::Rewind(request) => client.reply(checkpoints::rewind, daemon, request).await,
        Request::GetIssueBody(request) => client.reply(issues::body, daemon, request).await,
        Request::GetIssues(request) => client.reply(issues::list, daemon, request).await,
        Request::New(request) => client.reply(create::sessions, daemon, request).await,
        Request::Act(request) => client.reply(actions::act, daemon, request).await,
        Request::ActTogether(request) => client.reply(actions::act_together, daemon, request).await,
        Request::Resolve(request) => {
            client.reply(actions::resolve_conflicts, daemon, request).await
        }
        Request::ActOnAll(request) => client.reply(actions::act_on_all, daemon, request).await,
        Request::GetNotice(request) => client.reply(issues::notice, daemon, request).await,
        Request::GetShell(request) => client.reply(shell::describe, daemon, request).await,
        Request::OpenShell(request) => client.reply(shell::open, daemon, request).await,
        Request::GetKept(request) => client.reply(kept::list, daemon, request).await,
        Request::Free(request) => client.reply(kept::free, daemon, request).await,
        Request::GetCaches(request) => client.reply(caches::list, daemon, request).await,
        Request::FreeCaches(request) => client.reply(caches::free, daemon, request).await,
        Request::AcceptGitRules(request) => {
            client.reply(actions::accept_git_rules, daemon, request).await
        }
        Request::Serve(request) => client.reply(serving::start, daemon, request).await,
        Request::StopServing(request) => client.reply(serving::stop, daemon, request).await,
        Request::ResetDatabase(it) => client.reply(database::reset, daemon, it).await,
        Request::GetDropped(request) => client.reply(dropping::patch, daemon, request).await,
        Request::DropParts(request) => client.reply(dropping::drop_parts, daemon, request).await,
        Request::UndoDrop(request) => client.reply(dropping::undo, daemon, request).await,
        Request::GetFile(request) => client.reply(files::read, daemon, request).await,
        Request::Trust(request) => client.reply(actions::trust, daemon, request).await,
        Request::SetPaneSize(request) => {
            client.reply(actions::set_pane_size, daemon, request).await
        }
        Request::GetInbox(it) => client.reply(inbox::list, daemon, it).await,
        Request::AnswerItem(it) => client.reply(inbox::answer, daemon, it).await,
        Request::AskUser(it) => client.reply(inbox::ask_user, daemon, it).await,
        Request::EnterPane(it) => client.reply(inbox::enter_pane, daemon, it).await,
        Request::GetTranscript(it) => client.reply(history::transcript, daemon, it).await,
        Request::GetDigest(it) => client.reply(history::digest, daemon, it).await,
        Request::NoteActivity(it) => client.reply(history::note_activity, daemon, it).await,
        Request::GetLog(it) => client.reply(output::log, daemon, it).await,
        Request::GetWholeLog(it) => client.reply(output::whole_log, daemon, it).await,
        Request::GetSavedScreen(it) => client.reply(output::saved_screen, daemon, it).await,
        Request::GetPaneHistory(it) => client.reply(output::pane_history, daemon, it).await,
        Request::RestorePaneSocket(it) => client.reply(output::restore_socket, daemon, it).await,
        Request::SetTerminalColor(it) => client.reply(output::set_color, daemon, it).await,
        Request::GetSetupStatus(it) => client.reply(repository::setup_status, daemon, it).await,
        Request::InitConfig(it) => client.reply(repository::init_config, daemon, it).await,
        Request::GetTheme(it) => client.reply(repository::theme, daemon, it).await,
        Request::GetBranches(it) => client.reply(repository::branches, daemon, it).await,
        Request::GetAgents(it) => client.reply(agents::installed, daemon, it).await,
        Request::AreFiles(it) => client.reply(agents::are_files, daemon, it).await,
        Request::HandOff(it) => client.reply(agents::hand_off, daemon, it).await,
        Request::GetUndecidedDatabases(it) => {
            client.reply(repository::undecided_databases, daemon, it).await
        }
        Request::ShareDatabases(it) => client.reply(repository::share_databases, daemon, it).await,
        Request::EndLockHolder(it) => client.reply(repository::end_lock_holder, daemon, it).await,
        Request::PutWaitersFirst(it) => {
            client.reply(repository::put_waiters_first, daemon, it).await
        }
        Request::Shutdown(request) => {
            client.reply(actions::shut_down, daemon, request).await?;
            // The client learns that the daemon has gone when the system closes this.
            std::mem::forget(client);
            Ok(())
        }
    }
}

struct Client(OwnedWriteHalf);

impl Client {
    async fn reply<'a, A: Ask, F: Future<Output = Result<A::Reply>>>(
        &mut self,
        handler: impl FnOnce(&'a Handle, A) -> F,
        daemon: &'a Handle,
        request: A,
    ) -> Result<()> {
        self.send(handler(daemon, request).await).await
    }

    async fn send<T: Serialize>(&mut self, result: Result<T>) -> Result<()> {
        let frame = result
            .and_then(|reply| wire::encode(&Answer::Ok(reply)))
            .or_else(|error| wire::encode(&Answer::<T>::Err(Error::from(error))))?;
        Ok(self.0.write_all(&frame).await?)
    }
}

async fn watch(client: &mut Client, daemon: &Handle) -> Result<()> {
    let subscribe = |daemon: &mut Daemon| {
        daemon.services.pools.request(&daemon.bus, Upkeep::Refill);
        daemon.overview.send_replace(overview::describe(daemon));
        Ok(daemon.overview.subscribe())
    };
    let mut overviews = daemon.with(subscribe)?;
    loop {
        let overview = overviews.borrow_and_update().clone();
        client.send(Ok(overview)).await?;
        if overviews.changed().await.is_err() {
            return client.send::<()>(Err(shut_down().into())).await;
        }
    }
}

async fn events(request: GetEvents, client: &mut Client, daemon: &Handle) -> Result<()> {
    let GetEvents { session, follow } = request;
    let session = match daemon
        .with(move |daemon| session.map(|it| lookup::resolve(&daemon.core, &it)).transpose())
    {
        Ok(session) => session,
        Err(error) => return client.send::<()>(Err(error)).await,
    };
    let mut sent = 0;
    loop {
        let batch = daemon
            .until(move |daemon| {
                Ok(Some(daemon.core.store.timeline(session, sent)?)
                    .filter(|batch| !follow || !batch.is_empty()))
            })
            .await?;
        if batch.is_empty() {
            return Ok(());
        }
        sent += batch.len();
        client.send(Ok(batch)).await?;
    }
}

/// The next message, or `None` once the other side has gone.
pub async fn read_frame<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
) -> Result<Option<T>> {
    let mut header = [0; 4];
    if from.read_exact(&mut header).await.is_err() {
        return Ok(None);
    }
    read_payload(from, wire::payload_length(header)?).await
}

async fn read_payload<T: DeserializeOwned>(
    from: &mut (impl AsyncRead + Unpin),
    length: usize,
) -> Result<Option<T>> {
    // Memory grows with what arrives, not with what the header claims.
    let mut payload = Vec::new();
    if from.take(length as u64).read_to_end(&mut payload).await? < length {
        return Ok(None);
    }
    wire::decode(&payload).map(Some)
}
