//! Pull requests through the real gh: opened once, and read truly.

use spinney::git::CommitId;
use spinney::github::pull::{self, Proposal, Reading};
use spinney::github::{Gh, GithubError, Repository};
use spinney::session::pull::{PullRef, PullState};
use spinney::session::view::GateStatus;

use crate::support::github::GitHub;
use crate::support::github::pulls::Pull;
use crate::support::{Repo, assert_contains};

struct Shop {
    github: GitHub,
    repo: Repo,
    repository: Repository,
    gh: Gh,
    /// That of the pushed branch `cart`.
    head: String,
}

impl Drop for Shop {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.github.assert_true_to_schema();
        }
    }
}

impl Shop {
    fn new() -> Self {
        let repo = Repo::new();
        let github = GitHub::serve(&repo);
        let repository = Repository::of(&repo.project(), &repo.library_env()).unwrap().unwrap();
        let gh = repository.gh(&repo.library_env());
        let mut shop = Self { github, repo, repository, gh, head: String::new() };
        shop.push("one");
        shop
    }

    fn push(&mut self, content: &str) {
        self.repo.write("cart.txt", content);
        self.repo.commit("Change the cart");
        self.repo.git(&["push", "-q", "origin", "HEAD:refs/heads/cart"]);
        self.head = self.repo.git(&["rev-parse", "HEAD"]);
    }

    fn open(&self) -> Result<PullRef, GithubError> {
        let head = &CommitId::new(&self.head);
        let proposal = Proposal {
            base: "main",
            branch: "cart",
            head,
            title: "Cart",
            body: "",
            is_draft: true,
        };
        pull::open(&self.gh, &self.repository, &proposal)
    }

    fn read(&self, number: u64) -> Reading {
        let is_listed = |login: &str| login == "friend";
        pull::statuses(&self.gh, &self.repository, &[number], &is_listed)
            .unwrap()
            .remove(0)
            .unwrap()
    }

    fn checks(&self, number: u64) -> Vec<String> {
        let checks = self.read(number).status.checks;
        checks.iter().map(|check| format!("{} {}", check.name, check.status)).collect()
    }
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_pull_request_is_opened_once_though_gh_fails_after_acting() {
    let shop = Shop::new();
    shop.github.fail_after("OpenPull");
    let opened = shop.open().unwrap();
    assert_eq!(opened.url, "https://github.com/acme/shop/pull/101");
    assert_eq!(shop.open().unwrap(), opened);
    let commit = CommitId::new(shop.github.merge_pull(101));
    assert_eq!(shop.open().unwrap(), opened);
    assert_eq!(shop.github.calls("OpenPull").len(), 1);
    assert_eq!(shop.read(101).status.state, PullState::Merged { commit });
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_pull_request_is_found_under_an_old_name_and_opened_from_a_fork_of_the_same_owner() {
    let mut shop = Shop::new();
    shop.repository.name = "old".into();
    for (pushed_to, number, source) in [("old", 101, "acme/shop"), ("lab", 102, "acme/lab")] {
        shop.repository.push_name = pushed_to.into();
        assert_eq!([(); 2].map(|()| shop.open().unwrap().number), [number; 2]);
        assert_eq!(shop.github.pull(number).source, source);
    }
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_merged_closed_or_forked_namesake_is_not_taken_for_ours() {
    let mut shop = Shop::new();
    shop.github.merge_pull(shop.github.add_pull(Pull::of("cart")));
    shop.push("two");
    shop.github.close_pull(shop.github.add_pull(Pull::of("cart")));
    for number in 103..203 {
        let head = shop.head.clone();
        let source = "other/shop".into();
        shop.github.state().pulls.all.push(Pull { number, source, head, ..Pull::of("cart") });
    }
    assert_eq!(shop.open().unwrap().number, 203);
    assert_eq!(shop.open().unwrap().number, 203);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn text_and_readiness_change_and_a_fork_takes_pushes_only_by_invitation() {
    let shop = Shop::new();
    let (gh, repository, number) = (&shop.gh, &shop.repository, shop.open().unwrap().number);
    pull::update_text(gh, repository, number, &"é".repeat(300), "@file $(x)").unwrap();
    (0..2).for_each(|_| pull::mark_ready(gh, repository, number).unwrap());
    let ours = pull::get(gh, repository, number).unwrap();
    assert_eq!((ours.title.chars().count(), &*ours.body), (256, "@file $(x)"));
    assert!(ours.may_push && !ours.is_draft && ours.by.is_trusted(&|_| false));
    assert_eq!(shop.github.calls("MarkPullReady").len(), 1);

    for maintainer_can_modify in [false, true] {
        let (source, association) = ("other/shop".into(), "CONTRIBUTOR".into());
        let theirs = Pull { source, association, maintainer_can_modify, ..Pull::of("cart") };
        let theirs = pull::get(gh, repository, shop.github.add_pull(theirs)).unwrap();
        assert_eq!(theirs.may_push, maintainer_can_modify);
        assert!(!theirs.by.is_trusted(&|_| false));
    }
    let absent = pull::get(gh, repository, 7).unwrap_err().to_string();
    assert_contains(&absent, "acme/shop has no pull request #7");
    let both = pull::statuses(gh, repository, &[7, number], &|_| false).unwrap();
    assert!(both[0].is_err() && both[1].is_ok());
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn checks_are_the_latest_runs_of_the_current_head() {
    let mut shop = Shop::new();
    let number = shop.open().unwrap().number;
    let (github, head) = (&shop.github, &shop.head);
    github.state().pulls.required = vec!["deploy".into()];
    github.run_job(head, "lint", "FAILURE", "");
    github.run_job(head, "test", "FAILURE", "");
    github.run_job(head, "docs", "CANCELLED", "");
    github.set_status(head, "coverage", "PENDING", "");
    (0..200).for_each(|shard| _ = github.run_job(head, &format!("z{shard}"), "SUCCESS", ""));
    github.state().pulls.workflow_run += 1;
    github.run_job(head, "lint", "SUCCESS", "");
    github.run_job_in("Nightly", head, "test", "SUCCESS", "");
    let mut checks = shop.checks(number);
    assert_eq!(checks.extract_if(.., |check| check.starts_with('z')).count(), 200);
    let expected = [
        "docs needs-human",
        "test (CI, pull_request) failed",
        "coverage running",
        "deploy pending",
        "lint passed",
        "test (Nightly, pull_request) passed",
    ];
    assert_eq!(checks, expected);
    shop.push("two");
    assert_eq!(shop.checks(number), ["deploy pending"]);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_failed_jobs_log_is_fetched_once_and_cut_to_the_failing_step() {
    let shop = Shop::new();
    let number = shop.open().unwrap().number;
    let noise = "error: a harmless one\n".repeat(500);
    let step =
        "##[group]Run make\n\x1b[31mFAIL\x1b[0m cart\n##[error]Process completed with exit code 1.";
    let job =
        shop.github.run_job(&shop.head, "test", "FAILURE", &format!("{noise}{step}\n{noise}"));
    let mut fetches = Vec::new();
    for _ in 0..2 {
        let Reading { mut status, failed_jobs } = shop.read(number);
        assert_eq!(
            (status.checks[0].status, &failed_jobs[..]),
            (GateStatus::Failed, &[Some(job)][..])
        );
        let check = &mut status.checks[0];
        pull::attach_log(
            &shop.repo.project(),
            &shop.gh,
            &shop.repository,
            job,
            &shop.repo.root,
            check,
        )
        .unwrap();
        assert_eq!(check.excerpt, Some(step.replace("\x1b[31m", "").replace("\x1b[0m", "")));
        assert!(std::fs::read_to_string(check.log.as_ref().unwrap()).unwrap().starts_with(&noise));
        fetches
            .push(shop.github.calls(&format!("GET repos/acme/shop/actions/jobs/{job}/logs")).len());
    }
    assert_eq!(fetches[0], fetches[1]);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn only_open_requests_of_trusted_people_are_remarks() {
    let shop = Shop::new();
    let (github, number) = (&shop.github, shop.open().unwrap().number);
    let (member, stranger) = (("member", "MEMBER"), ("stranger", "CONTRIBUTOR"));
    (0..120).for_each(|_| github.comment_on_pull(number, stranger, "no"));
    (0..45).for_each(|_| github.comment_on_line(number, stranger, ("cart.txt", 1), "no"));
    github.comment_on_line(number, member, ("cart.txt", 1), "resolved");
    github.state().pulls.get(number).threads[45]["isResolved"] = true.into();
    for verdict in ["PENDING", "DISMISSED", "APPROVED"] {
        github.review_pull(number, member, verdict, "no");
    }
    github.review_pull(number, member, "COMMENTED", "");
    github.review_pull(number, stranger, "CHANGES_REQUESTED", "no");
    github.comment_on_pull(number, member, "Ours\n<!-- spinney:1 -->");
    github.comment_on_line(number, member, ("cart.txt", 3), "Round\r\nup");
    github.review_pull(number, ("owner", "OWNER"), "CHANGES_REQUESTED", "Add a test");
    github.comment_on_pull(number, ("friend", "NONE"), "And docs");
    let remarks = shop.read(number).status.comments;
    let said: Vec<_> = remarks.iter().map(|it| (&*it.author, it.line, &*it.text)).collect();
    let expected = [
        ("member", Some(3), "Round\nup"),
        ("owner", None, "Add a test"),
        ("friend", None, "And docs"),
    ];
    assert_eq!(said, expected);
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_job_hides_no_namesake_of_its_own_run_and_a_ruleset_is_waited_for() {
    let shop = Shop::new();
    let number = shop.open().unwrap().number;
    shop.github.state().pulls.ruled = vec!["deploy".into(), "test".into()];
    for outcome in ["FAILURE", "SUCCESS"] {
        shop.github.run_job(&shop.head, "test", outcome, "");
    }
    let expected =
        ["test (CI, pull_request) failed", "deploy pending", "test (CI, pull_request, 2) passed"];
    assert_eq!(shop.checks(number), expected);
    assert!(shop.read(number).status.checks.iter().all(|check| check.required));
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn what_the_token_may_not_read_is_not_green_and_hides_no_merge() {
    let shop = Shop::new();
    let (github, number) = (&shop.github, shop.open().unwrap().number);
    let other = github.add_pull(Pull::of("cart"));
    github.run_job(&shop.head, "test", "FAILURE", "");
    github.set_status(&shop.head, "coverage", "SUCCESS", "");
    github.state().pulls.hides_checks = true;
    github.state().pulls.hidden.push(other);
    let expected = ["checks that gh's token may not read needs-human", "coverage passed"];
    assert_eq!(shop.checks(number), expected);

    let commit = CommitId::new(github.merge_pull(number));
    let both = pull::statuses(&shop.gh, &shop.repository, &[other, number], &|_| false).unwrap();
    assert_contains(&both[0].as_ref().err().unwrap().to_string(), "not accessible");
    assert_eq!(both[1].as_ref().unwrap().status.state, PullState::Merged { commit });
}

#[test]
#[ignore = "needs gh and GitHub's schemas"]
fn a_batch_over_githubs_resource_limits_is_read_in_parts() {
    let shop = Shop::new();
    let numbers = [(); 5].map(|()| shop.github.add_pull(Pull::of("cart")));
    shop.github.state().pulls.costly.push(numbers[3]);
    let readings = pull::statuses(&shop.gh, &shop.repository, &numbers, &|_| false).unwrap();
    let were_read: Vec<_> = readings.iter().map(Result::is_ok).collect();
    assert_eq!(were_read, [true, true, true, false, true]);
    assert_contains(&readings[3].as_ref().err().unwrap().to_string(), "Resource limits");
}
