//! Passes the orders of each base's merge queue on to its sessions.

use std::collections::BTreeSet;

use super::core::Core;
use crate::session::event::Event;
use crate::session::queue::Order;
use crate::session::view::State;

impl Core {
    pub fn serve_merge_queues(&mut self) {
        let landing = self.open_sessions().filter(|it| it.state() == State::Landing);
        let bases: BTreeSet<_> = landing.map(|it| it.spec.base.clone()).collect();
        self.merge_queues.retain(|base, _| bases.contains(base));
        for base in bases {
            while self.give_orders(&base) {}
        }
    }

    /// Says whether any order moved a session on.
    fn give_orders(&mut self, base: &str) -> bool {
        let entries = || self.sessions.values().filter(|it| it.session.spec.base == base);
        // The batch that was under way before a restart goes on once all of it is known.
        if entries().any(|it| it.catching_up && it.session.state() == State::Landing) {
            return false;
        }
        let mut queue = self.merge_queues.get(base).cloned().unwrap_or_default();
        let places = entries().filter_map(|it| it.session.place_in_queue(&self.rules(&it.session)));
        let mut places: Vec<_> = places.collect();
        places.sort_by_key(|place| (place.member.time, place.member.id));
        let orders = queue.orders(&places, self.settings.config.landing.batch.get());
        self.merge_queues.insert(base.to_owned(), queue);
        let moves_on =
            orders.iter().any(|(_, order)| !matches!(order, Order::Wait(_) | Order::Interrupt));
        orders.into_iter().for_each(|(id, order)| self.tell(id, Event::Queue(order)));
        moves_on
    }
}
