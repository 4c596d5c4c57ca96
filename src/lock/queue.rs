//! Whose turn it is: pure functions over the live requests, which are in order of their numbers.
//!
//! A request gets all of its resources at once, so plain requests cannot deadlock.

use std::collections::{BTreeMap, HashSet};

use super::record::{Claim, Record, Resource};

/// The holder of each taken slot. Where a command has re-entered a lock, the outermost.
pub fn holders<'a>(
    records: impl IntoIterator<Item = &'a Record>,
    resource: &Resource,
) -> BTreeMap<u32, &'a Record> {
    let mut holders = BTreeMap::new();
    for record in records {
        if let Some(slot) = record.slot_of(resource) {
            let holder = holders.entry(slot).or_insert(record);
            if record.encloses(holder) {
                *holder = record;
            }
        }
    }
    holders
}

/// The requests that hold a slot of one resource, or will get one, before a given request.
pub struct Line<'a> {
    pub claim: &'a Claim,
    pub holders: Vec<&'a Record>,
    pub ahead: Vec<&'a Record>,
}

impl<'a> Line<'a> {
    /// The requests of which one must end before the given request can have a slot.
    pub fn blockers(&self) -> impl Iterator<Item = &'a Record> {
        self.holders.iter().chain(&self.ahead).rev().take(self.claim.slots as usize).copied()
    }
}

/// The claims of `me`, each with a slot, or else the first line in which it has to wait.
pub fn turn<'a>(records: &'a [Record], me: &'a Record) -> Result<Vec<Claim>, Line<'a>> {
    let yields_to = yields_to(records, me);
    let meet = |claim: &'a Claim| {
        if claim.held.is_some() {
            return Ok(claim.clone());
        }
        let holders = holders(records, &claim.resource);
        let ahead: Vec<_> =
            yields_to.iter().copied().filter(|other| other.wants(&claim.resource)).collect();
        if holders.len() + ahead.len() >= claim.slots as usize {
            return Err(Line { claim, holders: holders.into_values().collect(), ahead });
        }
        let held = (0..claim.slots).find(|slot| !holders.contains_key(slot));
        Ok(Claim { held, ..claim.clone() })
    };
    me.claims.iter().map(meet).collect()
}

/// The earlier requests that go before `me`. A request made under a lock overtakes those that also
/// need another resource, and all that queue behind them, since they may be waiting for that very
/// lock.
fn yields_to<'a>(records: &'a [Record], me: &Record) -> Vec<&'a Record> {
    let mut passed = HashSet::new();
    let mut goes_first = |other: &'a Record| {
        let wanted = || other.wanted().map(|claim| &claim.resource);
        let is_harmless = wanted().all(|resource| me.wants(resource) && !passed.contains(resource));
        if !is_harmless {
            passed.extend(wanted());
        }
        is_harmless
    };
    // The request may have been moved to the front since its owner wrote it.
    let number = records.iter().find(|record| record.id == me.id).unwrap_or(me).number;
    let earlier = records.iter().filter(|other| other.number < number);
    earlier.filter(|other| me.within.is_empty() || goes_first(other)).collect()
}

/// Moves the chosen waiters before all others, in the order that they had. Returns how many.
pub fn put_first(records: &mut [Record], is_chosen: impl Fn(&Record) -> bool) -> usize {
    let front = records.first().map_or(0, |first| first.number);
    let chosen = records.iter_mut().filter(|it| it.wanted().next().is_some() && is_chosen(it));
    let moved = chosen.rev().zip(1..).map(|(record, ahead)| record.number = front - ahead).count();
    records.sort_by_key(|record| record.number);
    moved
}

/// One step of a cycle: the resource waited for, and its holder.
pub type Link<'a> = (&'a Resource, &'a Record);

/// The cycle of waits that `me`, one of `records`, can never get out of.
pub fn cycle<'a>(records: &'a [Record], me: &'a Record) -> Option<Vec<Link<'a>>> {
    if me.within.is_empty() {
        return None;
    }
    // Remove every request that can still end. Those that remain wait for each other.
    let mut stuck: Vec<&Record> = records.iter().collect();
    loop {
        let blocked: Vec<_> =
            stuck.iter().copied().filter(|record| blocker(&stuck, record).is_some()).collect();
        let before = stuck.len();
        stuck.retain(|record| blocked.iter().any(|waiter| record.encloses(waiter)));
        if stuck.len() == before {
            break;
        }
    }
    let mut links: Vec<Link> = Vec::new();
    let mut link = blocker(&stuck, me)?;
    loop {
        let (_, holder) = link;
        let is_closed = holder.encloses(me) || links.iter().any(|(_, seen)| seen.id == holder.id);
        links.push(link);
        if is_closed {
            return Some(links);
        }
        let mut inner = stuck.iter().filter(|record| holder.encloses(record));
        link = inner.find_map(|record| blocker(&stuck, record))?;
    }
}

/// A resource that `waiter` wants and that is taken in full by `records`, with one holder.
fn blocker<'a>(records: &[&'a Record], waiter: &'a Record) -> Option<Link<'a>> {
    waiter.wanted().find_map(|claim| {
        let holders = holders(records.iter().copied(), &claim.resource);
        let is_full = holders.len() >= claim.slots as usize;
        Some((&claim.resource, holders.into_values().next().filter(|_| is_full)?))
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;
    use crate::lock::status::LockUser;

    const SLOTS: [u32; 4] = [1, 1, 2, 3];

    fn resource(index: usize) -> Resource {
        Resource { scope: String::new(), name: index.to_string() }
    }

    fn request(number: usize, wanted: u8, outer: Option<&Record>, all: &[Record]) -> Record {
        let within = outer
            .map_or(vec![], |outer| [&outer.within[..], std::slice::from_ref(&outer.id)].concat());
        let claim = |index| {
            let mut enclosing = all.iter().filter(|record| within.contains(&record.id));
            let held = enclosing.find_map(|record| record.slot_of(&resource(index)));
            Claim {
                resource: resource(index),
                slots: SLOTS[index],
                held,
                remote: None,
                env: Default::default(),
            }
        };
        let claims = (0..SLOTS.len()).filter(|index| wanted >> index & 1 == 1).map(claim).collect();
        let since = jiff::Timestamp::UNIX_EPOCH;
        let user = LockUser { session: None, pid: 0, command: String::new(), since, run: None };
        Record { id: number.to_string(), number: number as i64, user, within, claims }
    }

    fn is_running(record: &Record) -> bool {
        record.wanted().next().is_none()
    }

    /// Serves whoever can be served, latest first, and checks that no slot is given twice.
    fn serve(records: &mut [Record]) {
        for index in (0..records.len()).rev() {
            let Ok(claims) = turn(records, &records[index]) else { continue };
            for claim in claims.iter().filter(|claim| records[index].wants(&claim.resource)) {
                assert!(claim.held.is_some_and(|slot| slot < claim.slots));
                assert!(records.iter().all(|other| other.slot_of(&claim.resource) != claim.held));
            }
            records[index].claims = claims;
        }
    }

    fn end_one(records: &mut Vec<Record>) -> bool {
        let encloses = |outer: &Record| records.iter().filter(|r| outer.encloses(r)).count();
        let done = records.iter().position(|record| is_running(record) && encloses(record) == 1);
        done.map(|index| records.remove(index)).is_some()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_request_that_is_let_in_is_served(
            steps in prop::collection::vec((1..16u8, 0..6usize, prop::bool::weighted(0.3), 0..40usize), 1..40),
        ) {
            let mut records: Vec<Record> = Vec::new();
            for (number, (wanted, outer, ends, favoured)) in steps.into_iter().enumerate() {
                let outer = records.iter().filter(|record| is_running(record)).nth(outer);
                records.push(request(number, wanted, outer, &records));
                if cycle(&records, &records[records.len() - 1]).is_some() {
                    records.pop();
                }
                put_first(&mut records, |record| record.id == favoured.to_string());
                if ends {
                    end_one(&mut records);
                }
                serve(&mut records);
            }
            while end_one(&mut records) {
                serve(&mut records);
            }
            prop_assert!(records.is_empty(), "stuck: {records:#?}");
        }
    }
}
