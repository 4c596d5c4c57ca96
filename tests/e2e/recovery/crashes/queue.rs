//! Kills while the merge queue lands a batch, or a session that stays open.

use std::os::unix::fs::PermissionsExt;

use super::Deck;
use super::world::Act::{self, *};
use super::world::World;
use crate::support::write;

/// A repository with several sessions takes longer, so the sample is smaller.
const STRIDE: u64 = 200;

/// Each of `group` has had `lead_in`, and the base has moved since.
fn world_with(strategy: &str, group: &[usize], lead_in: &[Act]) -> World {
    let mut world = World::new(strategy, &[]);
    for which in group {
        lead_in.iter().for_each(|act| world.play(*act, *which, Box::new(|_| None)));
    }
    world.play(MoveBase, 0, Box::new(|_| None));
    world
}

#[test]
fn a_batch_and_a_session_that_is_not_approved_survive_a_kill_at_any_step() {
    Deck::deal("batch", STRIDE, |deck| {
        let mut world = world_with("squash", &[0, 1, 2, 3], &[Create]);
        world.approve(Land, &[0, 1, 2], deck.plan(0));
        world
    });
}

#[test]
fn a_batch_with_a_commit_hook_that_keeps_its_sessions_survives_a_kill_at_any_step() {
    Deck::deal("kept batch", STRIDE, |deck| {
        let mut world = world_with("merge", &[0, 1], &[Create, Commit]);
        let hook = world.repo.main.join(".git/hooks/pre-commit");
        write(&hook, "#!/bin/sh\n");
        std::fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
        world.approve(Keep, &[0, 1], deck.plan(0));
        world
    });
}

#[test]
fn a_kept_session_that_lands_twice_survives_a_kill_at_any_step() {
    Deck::deal("kept", STRIDE, |deck| {
        let mut world = world_with("rebase", &[0], &[Create, Commit]);
        world.approve(Keep, &[0], deck.plan(0));
        world.play(Work, 0, Box::new(|_| None));
        world.approve(Land, &[0], deck.plan(1));
        world
    });
}
