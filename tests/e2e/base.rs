//! What spinney takes from the base branch, and says about it.

use crate::support::Repo;
use crate::support::sessions::ONE_SHOT;

fn commit_empty(repo: &Repo, subject: &str, count: usize) {
    (0..count).for_each(|_| drop(repo.git(&["commit", "-q", "--allow-empty", "-m", subject])));
}

#[test]
fn the_default_subject_follows_the_log() {
    for (usual, expected) in
        [("fix(cart): a sum", "feat: add one"), ("Fix a sum", "Add one"), ("fix a sum", "add one")]
    {
        let repo = Repo::with_agent(ONE_SHOT, "", "");
        commit_empty(&repo, usual, 4);
        repo.start("one", "touch one");
        repo.wait("one", "ready");
        repo.ok(&["approve", "one"]);
        assert_eq!(repo.git(&["log", "-1", "--format=%s"]), expected);
    }
}
