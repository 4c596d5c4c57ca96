//! The numbers by which keys go to sessions. A session keeps its number until it finishes.

use std::collections::HashMap;

use super::layer::Context;
use super::model::Connection;
use super::repositories::ListPosition;

const HIGHEST: usize = 9;

/// The numbers of one repository's sessions, by their ids.
#[derive(Default)]
pub struct Numbers(HashMap<u64, usize>);

impl Numbers {
    pub fn of(&self, id: u64) -> Option<usize> {
        self.0.get(&id).copied()
    }
}

impl Context {
    /// Gives the free numbers to the first sessions that have none, over all repositories.
    pub fn assign_numbers(&mut self) {
        let (repositories, mut taken) = (0..=self.others.len(), Vec::new());
        for repo_index in repositories.clone() {
            let model = self.model_at(repo_index);
            model.numbers.0.retain(|id, _| model.overview.sessions.iter().any(|it| it.id == *id));
            taken.extend(model.numbers.0.values().copied());
        }
        let mut free = (1..=HIGHEST).filter(|number| !taken.contains(number));
        for repo_index in repositories {
            let model = self.model_at(repo_index);
            // Later repositories wait, so that numbers do not depend on which daemon answers first.
            if model.connection == Connection::Connecting {
                return;
            }
            for session in &model.overview.sessions {
                if model.numbers.of(session.id).is_none() {
                    model.numbers.0.extend(free.next().map(|number| (session.id, number)));
                }
            }
        }
    }

    /// The session that has this number, even if the filter hides it.
    pub fn numbered(&self, number: usize) -> Option<ListPosition> {
        self.repositories().find_map(|(model, jobs)| {
            let (id, _) = model.numbers.0.iter().find(|(_, it)| **it == number)?;
            Some(ListPosition { repo_index: jobs.repo_index, session: Some(*id) })
        })
    }
}
