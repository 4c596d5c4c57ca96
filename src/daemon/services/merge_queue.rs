//! Passes the orders of each base's merge queue on to its sessions.

use std::collections::{BTreeMap, BTreeSet};

use crate::daemon::bus::Bus;
use crate::daemon::core::Core;
use crate::session::event::Event;
use crate::session::place_in_queue;
use crate::session::queue::{MergeQueue, Order};
use crate::session::view::State;

pub enum Message {
    ServeAll,
    /// The queue of this base.
    Serve(String),
}

/// By base.
#[derive(Default)]
pub struct MergeQueues(BTreeMap<String, MergeQueue>);

impl MergeQueues {
    pub fn handle(&mut self, core: &Core, bus: &mut Bus, message: Message) {
        match message {
            Message::Serve(base) => self.give_orders(core, bus, base),
            Message::ServeAll => {
                let landing = core.open_sessions().filter(|it| it.state() == State::Landing);
                let bases: BTreeSet<_> = landing.map(|it| it.spec.base.clone()).collect();
                self.0.retain(|base, _| bases.contains(base));
                bases.into_iter().for_each(|base| bus.then(Message::Serve(base)));
            }
        }
    }

    fn give_orders(&mut self, core: &Core, bus: &mut Bus, base: String) {
        let entries = || core.entries().filter(|it| it.session.spec.base == base);
        // The batch that was under way before a restart goes on once all of it is known.
        if entries().any(|it| it.catching_up && it.session.state() == State::Landing) {
            return;
        }
        let places =
            entries().filter_map(|it| place_in_queue(&it.session, &core.rules(&it.session)));
        let mut places: Vec<_> = places.collect();
        places.sort_by_key(|place| (place.member.time, place.member.id));
        let queue = self.0.entry(base.clone()).or_default();
        let orders = queue.orders(&places, core.settings.config.landing.batch.get());
        let moves_on =
            orders.iter().any(|(_, it)| !matches!(it, Order::Wait(_) | Order::Interrupt));
        orders.into_iter().for_each(|(id, order)| bus.tell(id, Event::Queue(order)));
        if moves_on {
            bus.then(Message::Serve(base));
        }
    }
}
