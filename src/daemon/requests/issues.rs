//! Lists the open issues with who has each, from the tracker or from its cache.

use std::time::Duration;

use anyhow::Result;

use crate::daemon::Daemon;
use crate::daemon::bus::blocking;
use crate::daemon::handle::Handle;
use crate::protocol::daemon::{Cached, GetIssueBody, GetIssues, GetNotice, IssueList, OpenIssue};
use crate::tracker::{self, Cache, Issue, Listing};

/// A command waits this long for what it caused to be posted.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn list(daemon: &Handle, request: GetIssues) -> Result<IssueList> {
    let GetIssues { env, is_fresh, with_bodies } = request;
    let (project, config) = daemon
        .with(|Daemon { core, .. }| Ok((core.project.clone(), core.settings.config.clone())))?;
    let read = move || {
        let (cache, config) = (Cache::of(&project), &config.issues);
        let tracker = tracker::open(&project, config, &env)?;
        let cached = |because| {
            let (listing, read_at) = cache.load(&*tracker, config, with_bodies)?;
            Some((listing, Some(Cached { read_at, because })))
        };
        let found = match is_fresh.then(|| cache.refresh(&*tracker, config, with_bodies)) {
            None => cached(None).unwrap_or_default(),
            Some(Ok(listing)) => (listing, None),
            Some(Err(error)) => cached(Some(format!("{error:#}"))).ok_or(error)?,
        };
        Ok((found, tracker.scope(), env))
    };
    let ((Listing { issues, problems }, cached), scope, env) = blocking(read).await?;
    daemon.with(move |Daemon { core, services, .. }| {
        if is_fresh && cached.is_none() {
            let open = issues.iter().map(|issue| issue.id.clone()).collect();
            services.issue_sync.on_listed(core, &scope, open, env)?;
        }
        let ids: Vec<_> = issues.iter().map(|issue| issue.id.as_str()).collect();
        let landed = core.store.landed_among(&scope, &ids)?;
        let describe = |Issue { id, title, labels, body, url, author, claimed_by, .. }| {
            let session =
                super::create::session_with_issue(core, &scope, &id).map(|it| it.spec.name.clone());
            let is_open = session.is_some() || !landed.contains(id.as_str());
            let body = if with_bodies { body } else { String::new() };
            is_open.then_some(OpenIssue {
                id,
                title,
                labels,
                body,
                url,
                author,
                claimed_by,
                session,
            })
        };
        Ok(IssueList {
            issues: issues.into_iter().filter_map(describe).collect(),
            problems: problems.into_iter().map(|(_, why)| why).collect(),
            cached,
            notice: services.auto.notice.clone(),
        })
    })
}

pub async fn body(daemon: &Handle, GetIssueBody { id }: GetIssueBody) -> Result<String> {
    let cache = daemon.with(|Daemon { core, .. }| Ok(Cache::of(&core.project)))?;
    blocking(move || Ok(cache.body(&id).unwrap_or_default())).await
}

pub async fn notice(daemon: &Handle, GetNotice { wait }: GetNotice) -> Result<Option<String>> {
    let notice = daemon.until(move |Daemon { core, services, .. }| {
        let is_over = !(wait && services.issue_sync.is_busy());
        Ok(is_over.then(|| services.fault_notice(core).or(services.issue_sync.notice())))
    });
    let slow = || Some("The issues on GitHub are being updated in the background".to_owned());
    tokio::time::timeout(ANSWER_TIMEOUT, notice).await.unwrap_or_else(|_| Ok(slow()))
}
