//! The merge queue of one base, as a pure state machine: which approved changes are checked
//! together, and when they may be committed.
//!
//! The first session of a batch leads it. Its jobs put the changes together, check them and commit
//! them, while the others wait.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::SessionName;
use super::changes::Snapshot;
use crate::git::TreeId;
use crate::text::listed;

/// One approved change.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Member {
    pub id: u64,
    pub name: SessionName,
    /// The worktree's files, and what they were shown against.
    pub tree: TreeId,
    pub base_tree: TreeId,
    /// What lands, if not all of `tree`.
    pub part: Option<TreeId>,
    pub message: String,
    pub time: Timestamp,
}

/// Changes on top of the base's tip, one after the other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Batch {
    /// All of them, as one change to the tip.
    pub snapshot: Snapshot,
    /// Each with the tree that the base has after it.
    pub steps: Vec<(Member, TreeId)>,
}

impl Batch {
    pub fn members(&self) -> impl Iterator<Item = &Member> {
        self.steps.iter().map(|(member, _)| member)
    }

    pub fn is_shared(&self) -> bool {
        self.steps.len() > 1
    }

    pub fn names_but(&self, id: u64) -> String {
        listed(
            &self.members().filter(|it| it.id != id).map(|it| it.name.as_str()).collect::<Vec<_>>(),
        )
    }
}

/// A session in the queue.
pub struct Place<'a> {
    pub member: Member,
    pub role: Role<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Role<'a> {
    /// It goes alone if it is forced, or has yet to be reviewed.
    Waiting {
        goes_alone: bool,
    },
    Assembling,
    Checking(&'a Batch),
    Passed(&'a Batch),
    Failed(&'a Batch),
    Committing,
    /// Its leader is committing it.
    Carried,
    /// And the user has stopped it.
    Stopping,
}

/// Where a session waits in the queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueView {
    /// From 1.
    pub place: usize,
    /// The rest of its batch, while that is being checked.
    pub checked_with: Vec<SessionName>,
}

/// What the queue tells a session.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    Wait(QueueView),
    Lead(Vec<Member>),
    Requeue,
    Carry,
    Commit,
    /// Cancels the commit, if that is not too late.
    Interrupt,
}

#[derive(Clone, Default)]
pub struct MergeQueue {
    /// The last batch that failed. Those of it that still wait are tried half at a time.
    suspects: Vec<Member>,
}

impl MergeQueue {
    /// The next orders, by session. `places` are in the order of their approval.
    pub fn orders(&mut self, places: &[Place], most: usize) -> Vec<(u64, Order)> {
        let leads =
            |it: &&Place| !matches!(it.role, Role::Waiting { .. } | Role::Carried | Role::Stopping);
        let leader = places.iter().find(leads);
        let carried = places.iter().filter(|it| matches!(it.role, Role::Carried | Role::Stopping));
        let mut left_over = carried.map(|it| (it.member.id, Order::Requeue)).peekable();
        let is_carrying = |it: &Place| matches!(it.role, Role::Committing | Role::Passed(_));
        if left_over.peek().is_some() && !leader.is_some_and(is_carrying) {
            return left_over.collect();
        }
        let Some(Place { member: Member { id, .. }, role }) = leader else {
            let batch = self.next_batch(places, most);
            return Vec::from_iter(
                batch.first().map(|first| (first.id, Order::Lead(batch.clone()))),
            );
        };
        let is_approved = |member: &Member| places.iter().any(|it| it.member == *member);
        match *role {
            Role::Failed(batch) => {
                self.suspects = batch.members().cloned().collect();
                vec![(*id, Order::Requeue)]
            }
            Role::Checking(batch) | Role::Passed(batch) if !batch.members().all(is_approved) => {
                vec![(*id, Order::Requeue)]
            }
            Role::Passed(batch) => {
                let others = batch.members().skip(1).map(|it| (it.id, Order::Carry));
                others.chain([(*id, Order::Commit)]).collect()
            }
            Role::Committing if places.iter().any(|it| it.role == Role::Stopping) => {
                vec![(*id, Order::Interrupt)]
            }
            _ => waits(places, *id, *role),
        }
    }

    fn next_batch(&mut self, places: &[Place], most: usize) -> Vec<Member> {
        self.suspects.retain(|suspect| places.iter().any(|it| it.member == *suspect));
        if !self.suspects.is_empty() {
            return self.suspects[..(self.suspects.len() / 2).max(1)].to_vec();
        }
        let shares = |it: &&Place| it.role == Role::Waiting { goes_alone: false };
        let count = places.iter().take_while(shares).count().clamp(1, most);
        places.iter().take(count).map(|it| it.member.clone()).collect()
    }
}

fn waits(places: &[Place], leader: u64, role: Role) -> Vec<(u64, Order)> {
    let batch = if let Role::Checking(batch) = role { Some(batch) } else { None };
    let wait = |(at, place): (usize, &Place)| {
        let id = place.member.id;
        let batch = batch.filter(|batch| batch.members().any(|it| it.id == id));
        let others = batch.into_iter().flat_map(Batch::members).filter(|it| it.id != id);
        let view =
            QueueView { place: at + 1, checked_with: others.map(|it| it.name.clone()).collect() };
        (id != leader && matches!(place.role, Role::Waiting { .. }))
            .then_some((id, Order::Wait(view)))
    };
    places.iter().enumerate().filter_map(wait).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::git::CommitId;

    fn member(id: u64) -> Member {
        let (tree, name) = (TreeId::new("t"), SessionName::parse(&format!("s{id}")).unwrap());
        let (message, time) = (String::new(), Timestamp::UNIX_EPOCH);
        Member { id, name, base_tree: tree.clone(), tree, part: None, message, time }
    }

    /// Works off `count` approvals, of which the `pair` fails together. Returns those that land, and
    /// the number of gate runs.
    fn drain(count: u64, pair: [u64; 2], most: usize) -> (Vec<u64>, usize) {
        let (mut queue, mut waiting) = (MergeQueue::default(), Vec::from_iter(0..count));
        let (mut landed, mut runs) = (Vec::new(), 0);
        while !waiting.is_empty() {
            let role = Role::Waiting { goes_alone: false };
            let mut places: Vec<_> =
                waiting.iter().map(|id| Place { member: member(*id), role }).collect();
            let [(leader, Order::Lead(members))] = &queue.orders(&places, most)[..] else {
                panic!("nobody leads");
            };
            assert!(members.len() <= most);
            let ids: Vec<_> = members.iter().map(|it| it.id).collect();
            let is_red = pair.iter().all(|id| landed.contains(id) || ids.contains(id));
            runs += 1;
            if is_red && ids.len() > 1 {
                let tree = TreeId::new("t");
                let steps = members.iter().map(|it| (it.clone(), tree.clone())).collect();
                let snapshot = Snapshot { from: CommitId::new("c"), base_tree: tree.clone(), tree };
                let batch = Batch { snapshot, steps };
                places.iter_mut().find(|it| it.member.id == *leader).unwrap().role =
                    Role::Failed(&batch);
                assert_eq!(queue.orders(&places, most), [(*leader, Order::Requeue)]);
            } else {
                waiting.retain(|id| !ids.contains(id));
                landed.extend(ids.into_iter().filter(|_| !is_red));
            }
        }
        (landed, runs)
    }

    #[test]
    fn ten_approvals_take_one_run_and_any_bad_pair_among_them_at_most_eight() {
        assert_eq!(drain(10, [0, 99], 16), (Vec::from_iter(0..10), 1));
        for pair in (0..10).flat_map(|b| (0..b).map(move |a| [a, b])) {
            let runs = drain(10, pair, 16).1;
            assert!(runs <= 8, "{pair:?} took {runs} runs");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]
        #[test]
        fn all_but_the_later_of_a_bad_pair_land_in_order(a in 0..40u64, gap in 1..40u64, count in 1..40u64, most in 1..20usize) {
            let expected: Vec<_> = (0..count).filter(|id| *id != a + gap).collect();
            prop_assert_eq!(drain(count, [a, a + gap], most).0, expected);
        }
    }
}
