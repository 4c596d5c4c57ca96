//! The log of a failed GitHub Actions job: fetched once, kept as evidence, and cut to its failure.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use regex::Regex;

use crate::exec::Log;
use crate::files;
use crate::github::{Gh, Repository};
use crate::project::Project;
use crate::script;
use crate::session::pull::Check;
use crate::worktree::secrets;

const ERROR: &str = "##[error]";

/// Gives `check` the log of `job`, which is kept in `folder`.
pub fn attach_log(
    project: &Project,
    gh: &Gh,
    repository: &Repository,
    job: u64,
    folder: &Path,
    check: &mut Check,
) -> Result<()> {
    let log = folder.join(format!("{job}.log"));
    // The excerpt is written last, so its presence shows that the log is complete.
    let kept = log.with_extension("excerpt");
    let excerpt = match files::read_text(&kept, 1 << 20)? {
        Some(excerpt) => excerpt,
        None => {
            let output = gh.download(&repository.path(&format!("actions/jobs/{job}/logs")))?;
            Log::create(&log)?.fill_from(without_times(&output).as_bytes())?;
            secrets::mask_log(project, &project.main, &log)?;
            let excerpt = script::excerpt::of(failed_step(&script::plain_text(&log)));
            files::write_atomic(&kept, &excerpt)?;
            excerpt
        }
    };
    check.excerpt = Some(excerpt).filter(|it| !it.is_empty()).or(check.excerpt.take());
    check.log = Some(log);
    Ok(())
}

fn without_times(output: &[u8]) -> String {
    static TIME: LazyLock<Regex> =
        LazyLock::new(|| crate::text::regex(r"(?m)^\u{feff}?[0-9-]{10}T[0-9:.]+Z ?"));
    TIME.replace_all(&String::from_utf8_lossy(output), "").into_owned()
}

/// Leaves out the steps that set the job up, and the clean-up after it.
fn failed_step(log: &str) -> &str {
    let (Some(first), Some(last)) = (log.find(ERROR), log.rfind(ERROR)) else { return log };
    let start = log[..first].rfind("##[group]Run ").unwrap_or(0);
    &log[start..log[last..].find('\n').map_or(log.len(), |end| last + end)]
}
