//! Lists the open issues with who has each, from the tracker or from its cache.

use anyhow::Result;

use super::handle::{Handle, blocking};
use crate::protocol::daemon::{Cached, GetIssueBody, GetIssues, IssueList, OpenIssue};
use crate::tracker::{self, Cache, Issue, Listing};

pub async fn list(core: &Handle, request: GetIssues) -> Result<IssueList> {
    let GetIssues { env, is_fresh, with_bodies } = request;
    let (project, config) =
        core.with(|core| Ok((core.project.clone(), core.settings.config.clone()))).await?;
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
    core.with(move |core| {
        if is_fresh && cached.is_none() {
            let open = issues.iter().map(|issue| issue.id.clone()).collect();
            core.let_go_of_closed_issues(&scope, open, env)?;
        }
        let ids: Vec<_> = issues.iter().map(|issue| issue.id.as_str()).collect();
        let landed = core.store.landed_among(&scope, &ids)?;
        let describe = |Issue { id, title, labels, body, url, author, claimed_by, .. }| {
            let session = core.session_with_issue(&scope, &id).map(|it| it.spec.name.clone());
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
            notice: core.auto_notice.clone(),
        })
    })
    .await
}

pub async fn body(core: &Handle, GetIssueBody { id }: GetIssueBody) -> Result<String> {
    let cache = core.with(|core| Ok(Cache::of(&core.project))).await?;
    blocking(move || Ok(cache.body(&id).unwrap_or_default())).await
}
