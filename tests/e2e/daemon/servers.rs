//! A session's ports under `[env]`, and several servers.

use std::net::{TcpListener, TcpStream};

use super::trying::peer;
use crate::support::sessions::{ONE_SHOT, is_alive, kill};
use crate::support::terminal::Terminal;
use crate::support::{Repo, assert_contains, eventually};

/// The servers `web` and `api`. A file `NAME-broken` or `NAME-deaf` makes one fail.
fn shop(more: &str) -> Repo {
    let server = |name| {
        format!(
            "[[worktree.serve]]\nname = '{name}'\nrun = '''test -e {name}-broken && echo bad import \
             && exit 3; test -e {name}-deaf && exec sleep 60; echo {name} $SPINNEY_PORT $API_URL; \
             echo $$ > \"$TEST_ROOT/{name}\"; export ROLE=server SPINNEY_PORT=$PORT; exec {}'''\n",
            peer()
        )
    };
    let env = "[env]\nAPI_URL = 'http://localhost:{port+1}'\nPORT = '{port}'\nLAST = '{port+9}'\n";
    let tables = format!("{more}\n{}{}{env}", server("web"), server("api"));
    Repo::with_agent(ONE_SHOT, "max_fix_rounds = 0", &tables)
}

fn ready(repo: &Repo, script: &str) -> u64 {
    repo.start("a", script);
    repo.wait("a", "ready")["port"].as_u64().unwrap()
}

fn pid(repo: &Repo, server: &str) -> u32 {
    repo.root_file(server).trim().parse().unwrap()
}

#[test]
fn the_agent_is_told_of_its_ports_and_servers_and_can_start_them() {
    let repo = shop("");
    let script = "echo $PORT $API_URL $LAST > seen; spinney serve > served; \
                  spinney log $SPINNEY_SESSION api > log";
    let port = ready(&repo, script);
    let [web, api] = [port, port + 1].map(|port| format!("http://localhost:{port}"));
    let file = |name| std::fs::read_to_string(repo.worktree("a").join(name)).unwrap();
    assert_eq!(file("seen"), format!("{port} {api} {}\n", port + 9));
    assert_eq!(file("served"), format!("web  {web}\napi  {api}\n"));
    assert_contains(&file("log"), &format!("api {port} {api}"));
    let prompt = std::fs::read_to_string(repo.show("a")["prompt"].as_str().unwrap()).unwrap();
    assert_contains(&prompt, &format!("The ports {port} to {} are yours", port + 9));
    assert_contains(&prompt, &format!("- web at {web}"));
    assert_contains(&prompt, &format!("- api at {api}, with PORT={}", port + 1));
    assert_contains(&prompt, "$API_URL");
}

#[test]
fn servers_start_and_end_together_and_each_has_a_log() {
    let repo = shop("");
    let port = ready(&repo, "touch x");
    repo.ok(&["serve", "a"]);
    for port in [port, port + 1] {
        TcpStream::connect(format!("127.0.0.1:{port}")).unwrap();
    }
    let server = &repo.show("a")["server"];
    assert_eq!(server["url"], format!("http://localhost:{port}"));
    assert_eq!(server["parts"][1]["name"], "api");
    assert_contains(&repo.ok(&["show", "a"]), &format!("api http://localhost:{}", port + 1));
    let ui = Terminal::spawn(&repo.spinney(&[]), 100, 30);
    ui.wait_for("unchecked");
    ui.type_text("l");
    ui.wait_for("web  api");
    drop(ui);
    repo.ok(&["serve", "a", "--stop"]);
    assert!(!is_alive(pid(&repo, "web")) && !is_alive(pid(&repo, "api")));

    repo.ok(&["serve", "a"]);
    kill(pid(&repo, "api"));
    repo.wait_for("a", "/server/status", "failed");
    assert_contains(repo.show("a")["server"]["detail"].as_str().unwrap(), "the server `api`");
    eventually("the other has gone", || !is_alive(pid(&repo, "web")));
}

#[test]
fn the_server_that_does_not_come_up_is_named() {
    let repo = shop("[worktree]\ntimeout = '4s'");
    let port = ready(&repo, "touch api-broken");
    let said = repo.refused(&["serve", "a"]);
    assert_contains(&said, "the server `api` exited with 3 before it answered\nbad import");
    let worktree = repo.worktree("a");
    std::fs::rename(worktree.join("api-broken"), worktree.join("api-deaf")).unwrap();
    let said = repo.refused(&["serve", "a"]);
    assert_contains(&said, "the server `api` did not answer within 4s. Make it listen on $PORT");
    assert!(!is_alive(pid(&repo, "web")));
    let _other = TcpListener::bind(format!("127.0.0.1:{}", port + 1)).unwrap();
    assert_contains(&repo.refused(&["serve", "a"]), &format!("answers on port {}", port + 1));
}

#[test]
fn a_gate_gets_all_servers_on_the_ports_of_its_check() {
    let client = format!("ROLE=client {}", peer());
    let run = format!("{client}; SPINNEY_PORT=${{API_URL##*:}} {client}");
    let repo = shop(&format!("[[gates]]\nname = 'e2e'\nserve = true\nrun = '''{run}'''"));
    ready(&repo, "touch x");
    assert!(!is_alive(pid(&repo, "web")) && !is_alive(pid(&repo, "api")));
    repo.start("b", "touch api-broken");
    let failed = repo.wait("b", "needs-you");
    let detail = failed["gates"][0]["detail"].as_str().unwrap();
    assert_contains(detail, "its server `api`, which exited with 3");
    assert_eq!(repo.ok(&["log", "b", "e2e"]), "bad import\n");
}

#[test]
fn mistakes_in_ports_and_servers_are_named_and_commands_are_shown_for_trust() {
    let repo = Repo::new();
    let server = |name: &str| format!("[[worktree.serve]]\nname = '{name}'\nrun = 'npm start'\n");
    let eleven: String = (0..11).map(|at| server(&format!("s{at}"))).collect();
    for (config, said) in [
        ("[env]\nA = 'x:{port+10}'".into(), "line 2: `{port+10}` is none of the session's ports"),
        ("[env]\nA = '{port + 1}'".into(), "`{port+1}`"),
        (server("web") + "prot = 1", "line 4: unknown key `prot`"),
        (server("web") + &server("web"), "two servers are named `web`"),
        (server("../web"), "cannot be a name"),
        (eleven, "1 to 10 servers"),
        ("[worktree]\nserve = []".into(), "1 to 10 servers"),
        ("[worktree.serve]\nweb = 'x'".into(), "[[worktree.serve]] with `name` and `run`"),
    ] {
        repo.write("spinney.toml", &config);
        assert_contains(&repo.refused(&["trust", "--yes"]), said);
    }
    repo.write("spinney.toml", &(server("web") + &server("api")));
    let shown = repo.ok(&["trust", "--yes"]);
    assert_contains(&shown, "worktree.serve.1.run: npm start");
    assert!(!shown.contains("Other settings"), "{shown}");
}
