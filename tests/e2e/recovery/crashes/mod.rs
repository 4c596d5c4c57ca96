//! Kills the daemon, a host, the client or everything, at each step and at random.
//! `docs/architecture.md` has the variables that turn these samples into full runs.

mod checks;
mod killer;
mod queue;
mod races;
mod world;

use std::collections::HashSet;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use killer::{Blow, Plan, Step, Victim};
use world::Act::{self, *};
use world::{Life, World};

/// Less than the big files of a [`World`], and more than any other file that git writes there.
const MID_FILE: u64 = 4096;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("not a number"))
}

fn hash(of: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    of.hash(&mut hasher);
    hasher.finish()
}

/// The kills that differ in what they leave at this step.
fn blows_at(step: &Step) -> Vec<Blow> {
    let now = |victims: &[Victim]| victims.iter().copied().map(Blow::Now).collect();
    match (step.when.as_str(), step.what.as_str()) {
        ("before", "git merge" | "git read-tree" | "git reset") => {
            vec![Blow::InWrite(0), Blow::InWrite(MID_FILE)]
        }
        _ if step.starts_git() => vec![Blow::InWrite(0)],
        // That git runs on.
        ("after", what) if what.starts_with("git ") => now(&[Victim::Daemon]),
        ("after", what) if what.starts_with("store ") || what.starts_with("launch ") => {
            now(&[Victim::Daemon, Victim::Host, Victim::Client, Victim::Everything])
        }
        ("before", "launch agent") => now(&[Victim::Daemon, Victim::Host, Victim::Everything]),
        ("before", _) => now(&[Victim::Daemon]),
        _ => now(&[Victim::Everything]),
    }
}

/// Deals each kill once.
struct Deck {
    stride: u64,
    dealt: Arc<Mutex<HashSet<u64>>>,
}

impl Deck {
    /// One kill that the act at `place` has not had yet.
    fn plan(&self, place: usize) -> Plan {
        let (stride, dealt, mut is_spent) = (self.stride, self.dealt.clone(), false);
        Box::new(move |step: &Step| {
            let is_new = |blow: &Blow| {
                let kill = hash((place, step, blow));
                kill.is_multiple_of(stride) && dealt.lock().unwrap().insert(kill)
            };
            let blow = blows_at(step).into_iter().find(|blow| !is_spent && is_new(blow));
            is_spent |= blow.is_some();
            blow
        })
    }

    /// Has `play` go through one repository after another, until no kill is left.
    fn deal(title: &str, default_stride: u64, play: impl Fn(&Self) -> World) {
        let stride = setting("SPINNEY_TEST_STRIDE", default_stride);
        let deck = Self { stride, dealt: Arc::default() };
        loop {
            let kills = play(&deck).finish();
            println!("{title}: {} kills so far", deck.dealt.lock().unwrap().len());
            if kills == 0 {
                return;
            }
        }
    }
}

/// Plays `lead_in` in peace, and `acts` with a kill each.
fn walk(strategy: &str, lead_in: &[Act], acts: &[Act]) {
    Deck::deal(&format!("{strategy} {acts:?}"), 100, |deck| {
        let mut world = World::new(strategy, &[]);
        lead_in.iter().for_each(|act| world.play(*act, 0, Box::new(|_| None)));
        acts.iter().enumerate().for_each(|(place, act)| world.play(*act, 0, deck.plan(place)));
        world
    });
}

#[test]
fn creating_checking_discarding_and_restoring_survive_a_kill_at_any_step() {
    walk("squash", &[], &[Create, Work, Discard, Restore]);
}

#[test]
fn a_squash_and_its_undo_survive_a_kill_at_any_step() {
    walk("squash", &[Create, MoveBase], &[Land, Undo]);
}

#[test]
fn a_merge_and_its_revert_survive_a_kill_at_any_step() {
    walk("merge", &[Create, Commit, Work], &[Land, MoveBase, Undo]);
}

#[test]
fn a_rebase_survives_a_kill_at_any_step() {
    walk("rebase", &[Create, Commit, MoveBase], &[Land]);
}

#[test]
fn a_landing_from_a_worktree_that_is_on_the_base_survives_a_kill_at_any_step() {
    walk("squash", &[Create, SwitchToBase], &[Land]);
}

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = hash(self.0);
        self.0 % limit
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len() as u64) as usize]
    }
}

/// Up to three kills, so that some fall in the recovery from another.
fn random_plan(mut dice: Dice) -> Plan {
    use Victim::*;
    let (mut left, rarity) = (1 + dice.below(3), dice.pick(&[15, 40, 80]));
    Box::new(move |step| {
        if left == 0 || dice.below(rarity) > 0 {
            return None;
        }
        left -= 1;
        let victim = dice.pick(&[Daemon, Daemon, Host, Client, Everything, Everything]);
        let delay = Duration::from_micros(dice.below(4000));
        Some(match dice.below(4) {
            0 if step.starts_git() => Blow::InWrite(dice.pick(&[0, 0, MID_FILE])),
            1 | 2 if step.starts_git() => Blow::After(delay, Everything),
            1 => Blow::After(delay, victim),
            _ => Blow::Now(victim),
        })
    })
}

/// Returns the number of kills.
fn play_at_random(seed: u64) -> usize {
    let mut dice = Dice(seed);
    let mut world = World::new(dice.pick(&["squash", "merge", "rebase"]), &[]);
    for _ in 0..12 {
        let which = dice.pick(&[0, 0, 1]);
        let act = match world.sessions[which].life {
            Life::Unborn => Create,
            Life::Open => dice.pick(&[Work, Commit, MoveBase, Discard, Land, Land, Land]),
            Life::Landed => dice.pick(&[Undo, Undo, MoveBase]),
            Life::Discarded => Restore,
        };
        world.play(act, which, random_plan(Dice(dice.below(u64::MAX) ^ seed.rotate_left(32) ^ 1)));
    }
    world.finish()
}

#[test]
fn random_kills_lose_nothing() {
    let (first, wanted) = (setting("SPINNEY_TEST_SEED", 1), setting("SPINNEY_TEST_KILLS", 10));
    let (mut seed, mut kills) = (first, 0);
    while kills < wanted {
        println!("seed {seed}, after {kills} kills");
        kills += play_at_random(seed) as u64;
        seed += 1;
    }
    println!("{kills} kills with seeds {first} to {}", seed - 1);
}
