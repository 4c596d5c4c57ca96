//! What cloning came to, in words for the user.

use super::records::Cloned;

const MOST_NAMED: usize = 4;

#[derive(Default)]
pub struct Outcome {
    pub cloned: Vec<Cloned>,
    pub warnings: Vec<String>,
    /// Some items were there already, and were left alone.
    pub(super) had_some: bool,
}

impl Outcome {
    /// The packages that are copies of the main checkout's code, and so miss a session's changes.
    pub fn copies_of_main(&self) -> impl Iterator<Item = String> {
        self.cloned.iter().filter(|it| it.item.source.is_main()).flat_map(|cloned| {
            let place = cloned.item.path.display();
            cloned.copied_packages.iter().map(move |package| format!("{package} in {place}"))
        })
    }

    /// The first says what was cloned and how; the rest, what needs care.
    pub fn notes(&self) -> Vec<String> {
        let named = self.cloned.iter().take(MOST_NAMED).map(|it| it.item.path.to_string_lossy());
        let mut names = named.collect::<Vec<_>>().join(", ");
        if self.cloned.len() > MOST_NAMED {
            names += &format!(" and {} more", self.cloned.len() - MOST_NAMED);
        }
        let has_folder = self.cloned.iter().any(|it| it.bytes > 0);
        let summary = match self.cloned.iter().find_map(|it| it.obstacle_to_sharing.as_ref()) {
            _ if names.is_empty() && !self.warnings.is_empty() => "Nothing was cloned".into(),
            _ if names.is_empty() && self.had_some => "Nothing more to clone".into(),
            _ if names.is_empty() => "Nothing to clone".into(),
            Some(obstacle) => format!("Cloned {names} as a plain copy: {obstacle}"),
            None if has_folder => format!("Cloned {names} copy-on-write"),
            None => format!("Copied {names}"),
        };
        let copies = self.copies_of_main().map(|package| {
            format!(
                "{package} is a copy of the main checkout's code, so the gates need a `setup` \
                 that installs it. Better, install it as a link (editable)"
            )
        });
        [summary].into_iter().chain(self.warnings.iter().cloned()).chain(copies).collect()
    }
}
