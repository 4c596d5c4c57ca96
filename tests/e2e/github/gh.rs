//! Finding the repository on GitHub, and what becomes of a request that fails.

use serde_json::{Value, json};
use spinney::github::{Gh, GithubError, Repository};

use crate::support::github::{GitHub, Outage};
use crate::support::{Repo, write};

fn found(repo: &Repo) -> Option<String> {
    let it = Repository::of(&repo.project(), &repo.library_env()).unwrap()?;
    Some(format!("{} {it} {} {} {}", it.host, it.remote, it.push_remote, it.push_owner))
}

#[test]
fn every_form_of_remote_url_names_the_repository() {
    let repo = Repo::new();
    assert_eq!(found(&repo), None);
    repo.git(&["config", "url.https://github.com/.insteadOf", "hub:"]);
    for url in [
        "https://github.com/acme/shop.js",
        "https://me:secret@GitHub.com/acme/shop.js.git/",
        "git@github.com:acme/shop.js.git",
        "ssh://git@ssh.github.com:443/acme/shop.js.git",
        "hub:acme/shop.js",
    ] {
        repo.git(&["config", "remote.origin.url", url]);
        assert_eq!(found(&repo).unwrap(), "github.com acme/shop.js origin origin acme", "{url}");
    }
    for url in ["https://gitlab.example/acme/shop", "https://notgithub.com/a/b", "../acme/shop"] {
        repo.git(&["config", "remote.origin.url", url]);
        assert_eq!(found(&repo), None, "{url}");
    }
}

#[test]
fn a_fork_pushes_to_itself_and_reads_from_upstream() {
    let repo = Repo::new();
    for (remote, owner) in [("origin", "dev"), ("upstream", "acme"), ("team", "team")] {
        repo.git(&["remote", "add", remote, &format!("git@github.com:{owner}/shop.git")]);
    }
    assert_eq!(found(&repo).unwrap(), "github.com acme/shop upstream origin dev");
    repo.git(&["config", "remote.pushDefault", "team"]);
    assert_eq!(found(&repo).unwrap(), "github.com acme/shop upstream team team");
    repo.git(&["config", "remote.origin.gh-resolved", "base"]);
    assert_eq!(found(&repo).unwrap(), "github.com dev/shop origin team team");
    repo.git(&["config", "remote.origin.gh-resolved", "Acme/shop"]);
    assert_eq!(found(&repo).unwrap(), "github.com Acme/shop upstream team team");
}

#[test]
#[ignore = "needs gh"]
fn an_enterprise_host_is_one_that_gh_is_logged_in_to() {
    let repo = Repo::new();
    let _github = GitHub::serve_as(&repo, "code.example");
    assert_eq!(found(&repo).unwrap(), "code.example acme/shop origin origin acme");
    repo.git(&["config", "remote.origin.url", "https://gitlab.example/acme/shop"]);
    assert_eq!(found(&repo), None);
}

#[test]
#[ignore = "needs gh"]
fn each_way_to_fail_is_told_apart() {
    let repo = Repo::new();
    let github = GitHub::serve(&repo);
    let gh = Gh::new(&repo.library_env(), "github.com");
    let both = |outage| {
        github.set_outage(outage);
        let rest = gh.rest::<Value>("POST", "nowhere", Some(&json!({})));
        [rest, gh.graphql("query Unknown { viewer { login } }", json!({}))].map(Result::unwrap_err)
    };
    let refused = GithubError::Refused("Not Found (HTTP 404)".into());
    assert_eq!(both(None), [refused.clone(), refused]);
    for trouble in [Outage::Offline, Outage::Degraded].map(Some).into_iter().flat_map(both) {
        assert!(matches!(trouble, GithubError::Offline { .. }), "{trouble}");
    }
    for trouble in both(Some(Outage::RateLimited)) {
        assert!(matches!(trouble, GithubError::RateLimited { .. }), "{trouble}");
    }
    let logged_out = [(); 2].map(|()| GithubError::LoggedOut { host: "github.com".into() });
    assert_eq!(both(Some(Outage::LoggedOut)), logged_out);
    assert_eq!(both(Some(Outage::Anonymous)), logged_out);
    write(&repo.root.join("home/.config/gh/hosts.yml"), "");
    assert_eq!(both(None), logged_out);

    let mut env = repo.library_env();
    env.set("PATH", &repo.main);
    assert_eq!(Gh::new(&env, "github.com").download("zen"), Err(GithubError::Missing));
}
