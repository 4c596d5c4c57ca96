//! Lists the open issues with who has each, from the tracker or from its cache.

use anyhow::Result;

use super::handle::{Handle, blocking};
use crate::protocol::daemon::{Cached, GetIssues, IssueList, OpenIssue};
use crate::tracker::{self, Cache, Issue, Listing};

pub async fn list(core: &Handle, request: GetIssues) -> Result<IssueList> {
    let (project, config) =
        core.with(|core| Ok((core.project.clone(), core.settings.config.clone()))).await?;
    let read = move || {
        let cache = Cache::of(&project, &config.issues);
        let cached = |because| {
            cache.load().map(|(listing, read_at)| (listing, Some(Cached { read_at, because })))
        };
        let GetIssues::Fresh(env) = request else {
            return Ok(cached(None).unwrap_or_default());
        };
        match tracker::open(&project, &config.issues, &env).and_then(|it| cache.refresh(&*it)) {
            Ok(listing) => Ok((listing, None)),
            Err(error) => cached(Some(format!("{error:#}"))).ok_or(error),
        }
    };
    let (Listing { issues, problems }, cached) = blocking(read).await?;
    core.with(move |core| {
        let landed = core.store.landed_issues()?;
        let describe = |Issue { id, title, labels, body, url, author, claimed_by, .. }| {
            let session = core.session_with_issue(&id).map(|session| session.spec.name.clone());
            let is_open = session.is_some() || !landed.contains(&id);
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
