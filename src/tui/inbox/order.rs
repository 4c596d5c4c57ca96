//! The items of all open repositories in one order, which `Tab` follows too.

use crate::session::inbox::Item;
use crate::tui::layer::Context;
use crate::tui::model::Model;
use crate::tui::repositories::ListPosition;

/// Each with the position of its session. A repository that is offline has none.
pub fn items<'a>(models: &[&'a Model]) -> Vec<(ListPosition, &'a Item)> {
    let online = models.iter().enumerate().filter(|(_, model)| model.is_online());
    let of_model = |(repo_index, model): (usize, &&'a Model)| {
        let position =
            move |item: &Item| ListPosition { repo_index, session: Some(item.session_id) };
        model.overview.inbox.iter().map(move |item| (position(item), item))
    };
    let mut all: Vec<_> = online.flat_map(of_model).collect();
    all.sort_by_key(|(_, item)| item.rank());
    all
}

/// Where the last `Tab` went, and the item that was first then.
#[derive(Clone, PartialEq)]
pub struct LastTab(ListPosition, String);

impl Context {
    /// The first item that the filter shows. Straight after a `Tab` it is the next one instead,
    /// unless another has come to the front.
    pub fn next_for_you(&self) -> Option<LastTab> {
        let (here, listed) = (self.position(), self.positions());
        let mut items = items(&self.models());
        items.retain(|(position, _)| listed.iter().any(|(listed, _)| listed == position));
        let first = items.first()?.1.id.clone();
        let goes_on = self.last_tab == Some(LastTab(here, first.clone()));
        let from = items.iter().position(|(position, _)| *position == here).filter(|_| goes_on);
        let mut others = items.iter().cycle().skip(from.unwrap_or(0)).take(items.len());
        others
            .find(|(position, _)| *position != here)
            .map(|(position, _)| LastTab(*position, first))
    }

    pub fn go_to_next_for_you(&mut self) {
        self.last_tab = self.next_for_you();
        self.go_to(self.last_tab.as_ref().map(|tab| tab.0));
    }
}
