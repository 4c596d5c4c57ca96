//! Below the session list: what the user should know about the whole repository, and the locks.

use ratatui::Frame;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::text::Line;

use crate::glyph::WAITING;
use crate::lock::status::LockStatus;
use crate::protocol::overview::Hold;
use crate::text;
use crate::tui::actions::Action;
use crate::tui::lines::{self, first_rows, plain, spread, wrap};
use crate::tui::model::Connection;
use crate::tui::ui::{Ui, padded};

/// Returns the room that is left for the list.
pub fn draw(frame: &mut Frame, area: Rect, ui: &Ui) -> Rect {
    let width = usize::from(area.width).saturating_sub(4);
    let most = usize::from(area.height) / 4;
    let locks = lock_lines(&ui.model.overview.locks, width, most, ui);
    let notices = first_rows(notices(width, ui), most + 2);
    let height = |lines: &[Line]| Length(if lines.is_empty() { 0 } else { lines.len() as u16 + 2 });
    let [rest, notice_area, lock_area] =
        area.layout(&Layout::vertical([Fill(1), height(&notices), height(&locks)]));
    let inside = ui.panel(frame, notice_area, ui.strong("Notice").into(), ui.theme.attention);
    lines::draw(frame, padded(inside), notices);
    let inside = ui.panel(frame, lock_area, ui.strong("Locks").into(), ui.theme.border);
    lines::draw(frame, padded(inside), locks);
    ui.inset_right(
        frame,
        Rect { height: lock_area.height.min(1), ..lock_area },
        ui.offer(Action::Locks, "opens"),
        9,
    );
    rest
}

pub fn notices(width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let (model, theme) = (ui.model, ui.theme);
    let mut lines = Vec::new();
    if let Connection::Lost(reason) = &model.connection {
        lines.extend(wrap(
            "The daemon has stopped. Agents go on; reconnecting.",
            width,
            theme.text,
        ));
        lines.extend(wrap(reason.as_deref().unwrap_or_default(), width, theme.bad));
        return lines;
    }
    if let Connection::Closed(reason) = &model.connection {
        lines.push(ui.offer(Action::AllRepositories, "opens it again"));
        lines.extend(wrap(reason, width, theme.text));
        return lines;
    }
    match &model.overview.hold {
        Some(Hold::Untrusted { .. }) => {
            lines.extend(wrap("spinney.toml is not trusted", width, theme.text));
            lines.push(ui.offer(Action::Trust, "shows what it says"));
        }
        Some(Hold::BrokenConfig(message)) => lines.extend(wrap(message, width, theme.bad)),
        None => {}
    }
    if let count @ 1.. = model.cut_short() {
        let sessions = format!("{} cut short", text::count(count, "session"));
        let offer = ui.offer(Action::ResumeAll, &format!("resumes {sessions}"));
        match offer.width() <= width {
            true => lines.push(offer),
            false => lines
                .extend([ui.text(sessions).into(), ui.offer(Action::ResumeAll, "resumes them")]),
        }
    }
    lines.extend(wrap(model.overview.notice.as_deref().unwrap_or_default(), width, theme.text));
    lines
}

/// Names each waiter if there is room, and otherwise counts them and drops idle resources.
fn lock_lines(locks: &[LockStatus], width: usize, most: usize, ui: &Ui) -> Vec<Line<'static>> {
    let full: Vec<_> = locks.iter().flat_map(|lock| one_lock(lock, true, width, ui)).collect();
    if full.len() <= most {
        return full;
    }
    let mut locks: Vec<_> = locks.iter().collect();
    locks.sort_by_key(|lock| lock.holders.is_empty());
    locks.iter().flat_map(|lock| one_lock(lock, false, width, ui)).take(most).collect()
}

fn one_lock(lock: &LockStatus, name_waiters: bool, width: usize, ui: &Ui) -> Vec<Line<'static>> {
    let resource = plain(format!("{} ", lock.resource), ui.theme.label);
    let indent = ui.text(" ".repeat(resource.width().min(width / 3)));
    let mut lines = Vec::new();
    let waiters = lock.waiting.iter().filter(|_| name_waiters);
    for claim in lock.holders.iter().chain(waiters) {
        let (glyph, time) = ui.lock_user(lock, claim, "long");
        let start = if lines.is_empty() { &resource } else { &indent };
        let who = ui.text(claim.session.as_deref().unwrap_or(&claim.command));
        lines.push(spread(vec![start.clone(), glyph, who], time, width));
    }
    if lines.is_empty() {
        lines.push(vec![resource, ui.muted("free")].into());
    }
    if !name_waiters && !lock.waiting.is_empty() {
        lines.push(
            vec![indent, ui.muted(format!("{WAITING} {} waiting", lock.waiting.len()))].into(),
        );
    }
    lines
}
