//! The changed images, before and after. Each is fetched when it comes on screen.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, mpsc};

use ratatui::text::Line;

use super::Loaded;
use super::picture::Picture;
use crate::session::changes::{ChangeKind, Content, FileChange};
use crate::session::comment::Version;
use crate::tui::jobs::{Jobs, Message};
use crate::tui::lines::{plain, spread};
use crate::tui::ui::Ui;

const ENDINGS: [&str; 5] = ["png", "jpg", "jpeg", "gif", "webp"];
const GAP: usize = 2;
/// A screen also has to hold the file's title, the captions and the gap below.
const OTHER_ROWS: usize = 3;

/// Each side that the file has, with its picture or the reason why there is none.
type Sides = Vec<(Version, Result<Picture, String>)>;

pub struct Images {
    decoded: HashMap<usize, Sides>,
    requests: mpsc::Sender<Vec<usize>>,
    answers: mpsc::Receiver<(usize, Sides)>,
    /// The columns and rows of the diff on screen.
    room: (usize, usize),
}

impl Images {
    pub fn start(loaded: Arc<Loaded>, jobs: &Jobs) -> Self {
        let ((requests, inbox), (outbox, answers)) = (mpsc::channel::<Vec<_>>(), mpsc::channel());
        jobs.spawn(move |jobs| {
            let mut done = HashSet::new();
            while let Ok(request) = inbox.recv() {
                // One file at a time, from the newest request, since the user may scroll on.
                let wanted = inbox.try_iter().last().unwrap_or(request);
                if let Some(file) = wanted.into_iter().find(|file| done.insert(*file)) {
                    _ = outbox.send((file, fetch(&loaded, file, jobs)));
                    jobs.post(Message::Wake);
                }
            }
        });
        Self { decoded: HashMap::new(), requests, answers, room: (0, 0) }
    }

    /// Asks for those of `files` that are images and have not arrived.
    pub fn request(&self, files: impl Iterator<Item = usize>, loaded: &Loaded) {
        let is_missing = |file: &usize| {
            is_image(&loaded.review.files[*file]) && !self.decoded.contains_key(file)
        };
        let missing: Vec<_> = files.filter(is_missing).collect();
        if !missing.is_empty() {
            _ = self.requests.send(missing);
        }
    }

    /// Takes in the images that have arrived. If that or `room` is news, returns each one's height.
    pub fn lay_out(&mut self, room: (usize, usize)) -> Option<HashMap<usize, usize>> {
        let before = (self.decoded.len(), std::mem::replace(&mut self.room, room));
        self.decoded.extend(self.answers.try_iter());
        let height = |sides: &Sides| {
            let pictures = sides.iter().filter_map(|(_, picture)| picture.as_ref().ok());
            1 + pictures.map(|picture| picture.rows(self.room_of(sides))).max().unwrap_or(0)
        };
        let heights = || self.decoded.iter().map(|(file, sides)| (*file, height(sides))).collect();
        (before != (self.decoded.len(), room)).then(heights)
    }

    /// The columns and rows that each of `sides` may take.
    fn room_of(&self, sides: &Sides) -> (usize, usize) {
        let columns = ((self.room.0 + GAP) / sides.len()).saturating_sub(GAP);
        (columns, self.room.1.saturating_sub(OTHER_ROWS))
    }

    /// A row of a file's pictures. The first holds their captions.
    pub fn line(&self, file: usize, row: usize, ui: &Ui) -> Line<'static> {
        let Some(sides) = self.decoded.get(&file) else { return Line::default() };
        let room = self.room_of(sides);
        let part = |(side, picture): &(Version, Result<Picture, String>)| {
            let name = match side {
                Version::Old => plain("before", ui.theme.removed),
                Version::New => plain("after", ui.theme.added),
            };
            let line = match (row, picture) {
                (0, Ok(Picture { size: (width, height), .. })) => {
                    ui.dotted([name, ui.muted(format!("{width}x{height}"))])
                }
                (0, Err(why)) => ui.dotted([name, plain(why, ui.theme.attention)]),
                (_, Ok(picture)) => picture.row(row - 1, room).into(),
                (_, Err(_)) => Line::default(),
            };
            spread(line, "", room.0).into_iter().chain([" ".repeat(GAP).into()])
        };
        let mut line: Line = sides.iter().flat_map(part).collect();
        line.spans.pop();
        line
    }
}

pub fn is_image(file: &FileChange) -> bool {
    let ending = file.path.rsplit_once('.').map_or("", |(_, ending)| ending);
    matches!(file.content, Content::Binary { .. })
        && ENDINGS.iter().any(|known| known.eq_ignore_ascii_case(ending))
}

fn fetch(loaded: &Loaded, file: usize, jobs: &Jobs) -> Sides {
    let sides: &[_] = match loaded.review.files[file].kind {
        ChangeKind::Added => &[Version::New],
        ChangeKind::Deleted => &[Version::Old],
        ChangeKind::Modified | ChangeKind::Renamed { .. } => &[Version::Old, Version::New],
    };
    let picture = |side| Picture::decode(&loaded.fetch_file(file, side, jobs)?);
    sides.iter().map(|side| (*side, picture(*side).map_err(|why| format!("{why:#}")))).collect()
}
