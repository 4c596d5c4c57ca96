//! Words for the review: the shared files that a session has edited, or may have.

use std::collections::BTreeMap;

use super::contents::Version;
use super::{Edit, History};
use crate::session::view::{Flag, FlagKind};
use crate::{diff, text};

#[derive(Default)]
pub struct Report {
    /// For its own edits.
    pub flags: Vec<Flag>,
    /// For those that may be somebody else's.
    pub caveats: Vec<String>,
}

pub(super) fn by_session(history: &History) -> BTreeMap<u64, Report> {
    let mut spans = BTreeMap::<_, (&Edit, &Edit)>::new();
    for edit in history.ledger.edits.iter().filter(|edit| !edit.is_taken_back) {
        for id in edit.concerns().filter(|id| history.ledger.parties.contains_key(id)) {
            spans.entry((id, edit.is_by(id), &edit.path)).or_insert((edit, edit)).1 = edit;
        }
    }
    let mut reports = BTreeMap::<_, Report>::new();
    for ((id, is_own, _), (first, last)) in spans {
        if first.before == last.after {
            continue;
        }
        let what = match (&first.before, &last.after) {
            (Version::Absent, _) => "added".to_owned(),
            (_, Version::Absent) => "deleted".to_owned(),
            (before, after) => {
                format!("edited{}", size(history, before, after).unwrap_or_default())
            }
        };
        let (path, earlier) = (text::one_line(&first.name), earlier_content(history, first));
        let report = reports.entry(id).or_default();
        if is_own {
            let why = format!("{what} through its link, for you and every session{earlier}");
            report.flags.push(Flag { kind: FlagKind::Protected, path, why });
        } else {
            let caveat =
                format!("{path} was {what} during its turn, perhaps by its agent{earlier}");
            report.caveats.push(caveat);
        }
    }
    reports
}

/// The end of a sentence about the file.
pub(super) fn earlier_content(history: &History, edit: &Edit) -> String {
    let copy = history.contents.copy_of(&edit.before);
    copy.map(|copy| format!("; the earlier content is in {}", copy.display())).unwrap_or_default()
}

fn size(history: &History, before: &Version, after: &Version) -> Option<String> {
    let read = |version| std::fs::read_to_string(history.contents.copy_of(version)?).ok();
    let (before, after) = (read(before)?, read(after)?);
    let edits = diff::lines(&before, &after).ok()?;
    let added: usize = edits.iter().map(|it| it.new.len()).sum();
    let removed: usize = edits.iter().map(|it| it.old.len()).sum();
    Some(format!(" (+{added} -{removed})"))
}
