//! Locks beyond one repository and one machine, and the proof on a real database.

use std::io::{BufRead, BufReader, Read};
use std::net::TcpListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::locks::status;
use crate::support::postgres::{PASSWORD, Postgres, program};
use crate::support::sessions::{ONE_SHOT, held_until, is_alive, kill, listener_of};
use crate::support::{Repo, SPINNEY, assert_contains, eventually, stdout_of, write};

/// The key of `db`, computed as the manual tells CI to.
const KEY: &str = "('x' || left(encode(sha256('spinney:db'), 'hex'), 8))::bit(32)::int";

/// A repository with a state folder of its own, as on another machine.
fn machine(url: &str, more: &str) -> Repo {
    Repo::with_agent(
        ONE_SHOT,
        "max_fix_rounds = 0",
        &format!("[resources.db]\npostgres = '{url}'\n{more}"),
    )
}

fn locked(repo: &Repo, script: &str) -> Command {
    repo.spinney(&["lock", "db", "--", "sh", "-c", script])
}

fn attempt(repo: &Repo) -> Command {
    repo.spinney(&["lock", "db", "--timeout", "0s", "--", "true"])
}

#[track_caller]
fn fails(command: &mut Command, code: i32) -> String {
    let output = command.output().unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(code), "{said}");
    said
}

/// Runs `script` under the lock and then stays until `end` is released. Returns its first line.
fn hold(repo: &Repo, script: &str) -> (Child, String) {
    let mut command = locked(repo, &format!("{script}\n{}", held_until("end")));
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
    (child, line)
}

fn holding_backend(server: &Postgres) -> String {
    server.query("select pid from pg_locks where locktype = 'advisory' and granted")
}

fn gate(run: &str, locks: &str) -> String {
    format!("[[gates]]\nname = 'test'\nrun = '''{run} '''\nlocks = [{locks}]\n")
}

#[test]
fn only_machine_scope_shares_a_queue_between_repositories() {
    let [first, second] = [Repo::new(), Repo::new()];
    first.configure("[resources.db]\nscope = 'machine'\n");
    let (mut holder, _) = hold(&first, "echo");
    let home = first.root.join("state");
    for (scope, code) in [("machine", 75), ("repository", 0)] {
        second.configure(&format!("[resources.db]\nscope = '{scope}'\n"));
        stdout_of(second.spinney(&["trust", "--yes"]).env("SPINNEY_HOME", &home));
        fails(attempt(&second).env("SPINNEY_HOME", &home), code);
    }
    first.release("end");
    assert!(holder.wait().unwrap().success());
}

#[test]
fn a_bad_url_or_absent_server_runs_nothing_and_shows_no_password() {
    let repo = machine("$URL", "");
    assert_contains(&fails(&mut attempt(&repo), 1), "the variable URL is not set");
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("postgres://app:s3cret@{}/shop", listener.local_addr().unwrap());
    std::thread::spawn(move || listener.incoming().for_each(drop));
    for (query, code, reason) in
        [("", 75, "cannot reach"), ("?sslmode=on", 1, "sslmode"), ("?s3cret=1", 1, "parameter")]
    {
        let said = fails(locked(&repo, "exit 9").env("URL", format!("{url}{query}")), code);
        assert!(said.contains(reason) && !said.contains("s3cret"), "{said}");
    }
    for url in [&url, "postgres://localhost/shop?password=s3cret"] {
        repo.write("spinney.toml", &format!("[resources.db]\npostgres = '{url}'\n"));
        let said = repo.refused(&["trust", "--yes"]);
        assert!(said.contains("write a variable") && !said.contains("s3cret"), "{said}");
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn the_lock_lasts_as_long_as_the_command_which_keeps_its_signals_and_status() {
    let server = Postgres::start();
    let [here, there] = [(); 2].map(|()| machine(&server.url(), ""));
    fails(&mut locked(&here, &format!("{SPINNEY} lock db -- sh -c 'exit 7'")), 7);
    fails(&mut here.spinney(&["lock", "db", "--", "no-such-program"]), 127);
    assert_eq!(locked(&here, "kill $$").status().unwrap().signal(), Some(libc::SIGTERM));
    let (mut holder, _) = hold(&here, "trap 'exit 5' TERM; echo");
    kill_process(Pid::from_child(&holder), Signal::TERM).unwrap();
    assert_eq!(holder.wait().unwrap().code(), Some(5));

    let (mut holder, _) = hold(&here, "echo");
    holder.kill().unwrap();
    holder.wait().unwrap();
    assert_eq!(server.query(&format!("select pg_try_advisory_lock({KEY}, 0)")), "f");
    assert_contains(&fails(&mut attempt(&there), 75), "db, held in PostgreSQL by spinney");
    let mut waiter = locked(&there, "true").stderr(Stdio::piped()).spawn().unwrap();
    let mut said = BufReader::new(waiter.stderr.take().unwrap()).lines();
    assert_contains(&said.next().unwrap().unwrap(), "waiting for db");
    assert_eq!(status(&there, "db").waiting.len(), 1);
    here.release("end");
    assert_eq!((waiter.wait().unwrap().code(), said.count()), (Some(0), 0));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn slots_are_shared_between_machines() {
    let server = Postgres::start();
    let repos = [(); 3].map(|()| machine(&server.url(), "slots = 2"));
    let [(mut first, a), (mut second, b)] = [0, 1].map(|n| hold(&repos[n], "echo $SPINNEY_SLOT"));
    assert_eq!([a, b], ["0", "1"]);
    fails(&mut attempt(&repos[2]), 75);
    repos[1].release("end");
    let nested = format!("{SPINNEY} lock db -- printenv SPINNEY_SLOT");
    assert_eq!(stdout_of(&mut locked(&repos[2], &nested)), "1\n");
    repos[0].release("end");
    assert!(first.wait().unwrap().success() && second.wait().unwrap().success());
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_closed_or_silent_connection_stops_the_command_and_its_children() {
    let server = Postgres::start();
    let repo = machine(&server.url(), "");
    for signal in [Signal::TERM, Signal::STOP] {
        let (mut holder, orphan) = hold(&repo, "(setsid sleep 60 & echo $!)");
        let backend = Pid::from_raw(holding_backend(&server).parse().unwrap()).unwrap();
        kill_process(backend, signal).unwrap();
        let code = holder.wait().unwrap().code();
        let _ = kill_process(backend, Signal::CONT);
        let mut said = String::new();
        holder.stderr.unwrap().read_to_string(&mut said).unwrap();
        assert_contains(&said, "lost the PostgreSQL connection for db");
        assert_eq!((code, is_alive(orphan.parse().unwrap())), (Some(75), false));
    }
}

#[test]
#[ignore = "needs PostgreSQL"]
fn a_gate_waits_off_the_clock_and_fails_as_infra_without_its_server() {
    let server = Postgres::start();
    let other = machine(&server.url(), "");
    let (mut holder, _) = hold(&other, "echo");
    let [direct, nested] = [gate("true", "'db'"), gate(&format!("{SPINNEY} lock db -- true"), "")]
        .map(|gate| machine(&server.url(), &format!("{gate}timeout = '2s'")));
    for repo in [&direct, &nested] {
        repo.start("a", "touch file");
    }
    let waited = "select count(*) from pg_locks where waitstart < now() - interval '3s'";
    eventually("both have waited past their time-out", || server.query(waited) == "2");
    other.release("end");
    holder.wait().unwrap();
    for repo in [&direct, &nested] {
        repo.wait("a", "ready");
    }

    let repo = machine(&server.url(), &gate(r#"echo $$ > "$TEST_ROOT/pid"; sleep 60"#, "'db'"));
    repo.start("a", "touch file");
    eventually("the gate runs", || repo.root_file("pid").ends_with('\n'));
    drop(server);
    let gate = &repo.wait("a", "needs-you")["gates"][0];
    assert_eq!(gate["cause"], "infra");
    assert_contains(&std::fs::read_to_string(gate["log"].as_str().unwrap()).unwrap(), "PostgreSQL");
    assert!(!is_alive(repo.root_file("pid").trim().parse().unwrap()));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn sslmode_is_honoured_and_the_password_stays_hidden() {
    let server = Postgres::start();
    let repo = machine(&format!("postgres://app:$PW@$HOST:{}/postgres?${{TLS}}", server.port), "");
    let script = r#"ps -eww -o args; grep -r "" "$SPINNEY_HOME"/locks"#;
    let roots = format!("sslrootcert={}", server.certificate().display());
    for (host, tls, password, code) in [
        ("127.0.0.1", "sslmode=require".to_owned(), PASSWORD, 0),
        ("127.0.0.1", "sslmode=require".to_owned(), "s3cret-but-wrong", 75),
        ("127.0.0.1", "sslmode=disable".to_owned(), PASSWORD, 75),
        ("localhost", "sslmode=verify-full".to_owned(), PASSWORD, 75),
        ("localhost", format!("sslmode=verify-full&{roots}"), PASSWORD, 0),
        ("127.0.0.1", format!("sslmode=verify-full&{roots}"), PASSWORD, 75),
        ("127.0.0.1", format!("sslmode=verify-ca&{roots}"), PASSWORD, 0),
    ] {
        let variables = [("HOST", host), ("TLS", &tls), ("PW", password)];
        let output = locked(&repo, script).envs(variables).output().unwrap();
        let shown = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        assert_eq!(output.status.code(), Some(code), "{host} {tls}: {shown}");
        assert!(!shown.contains("s3cret"), "{host} {tls} showed the password");
    }
}

/// Prints `ok` only if nobody else touched the table from its first statement to its last.
const SUITE: &str = "
truncate items;
insert into items select pg_backend_pid() from generate_series(1, 50);
do 'begin perform pg_sleep(0.02); end';
select case when count(*) = 50 and every(owner = pg_backend_pid()) then 'ok' else 'overlap' end
from items;
";

/// Eight sessions, spread over `machines` state folders, run the suite from commands and gates.
fn prove(machines: usize) {
    let server = Postgres::start();
    server.query("create table items (owner int)");
    let folder = tempfile::tempdir().unwrap();
    let [sql, log] = ["suite.sql", "results"].map(|name| folder.path().join(name));
    write(&sql, SUITE);
    let (psql, url) = (program("psql"), server.url());
    let suite = format!("exec {psql:?} '{url}' -XAtqf {sql:?} >> {log:?}");
    let count = |word| std::fs::read_to_string(&log).unwrap_or_default().matches(word).count();
    let gate = gate(&suite, "'db'");
    let repos: Vec<_> = match machines {
        1 => vec![Repo::with_agent(ONE_SHOT, "", &format!("[resources.db]\n{gate}"))],
        _ => (0..machines).map(|_| machine(&url, &gate)).collect(),
    };
    eventually("the suite fails without the lock", || {
        let unlocked =
            [(); 8].map(|()| repos[0].command("sh").args(["-c", &suite]).spawn().unwrap());
        unlocked.into_iter().for_each(|mut run| drop(run.wait()));
        count("overlap") > 0
    });
    write(&log, "");

    let sessions: Vec<_> = (0..8).map(|n| (n, &repos[n % machines], format!("s{n}"))).collect();
    sessions.iter().for_each(|(_, repo, name)| repo.start(name, "touch $SPINNEY_SESSION"));
    sessions.iter().for_each(|(_, repo, name)| drop(repo.wait(name, "ready")));
    let [holders, waiters, daemons] = [(); 3].map(|()| AtomicUsize::new(0));
    let killed = || [&holders, &waiters, &daemons].map(|kills| kills.load(Relaxed));
    let is_done = || count("ok") >= 200 && killed().iter().all(|&kills| kills >= 3);
    let started = Instant::now();
    let work = |(number, repo, name): &(usize, &Repo, String)| {
        let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[*number as u8; 32]);
        while !is_done() && started.elapsed() < Duration::from_secs(180) {
            let choice = random.next_u32() % 24;
            if choice < 4 {
                // This fails if another session kills the daemon meanwhile.
                let check = ["check", name, "--again"];
                let mut check = repo
                    .spinney(&check)
                    .stdout(Stdio::null())
                    .stderr(Stdio::null())
                    .spawn()
                    .unwrap();
                if choice == 0 {
                    std::thread::sleep(Duration::from_millis(u64::from(random.next_u32() % 300)));
                    if let Some(daemon) = listener_of(&repo.project().daemon_socket()) {
                        kill(daemon);
                        daemons.fetch_add(1, Relaxed);
                    }
                }
                check.wait().unwrap();
                continue;
            }
            let mut command = locked(repo, &suite);
            command.current_dir(repo.worktree(name)).env("SPINNEY_SESSION", name);
            let mut run = command.process_group(0).stderr(Stdio::null()).spawn().unwrap();
            let project = repo.project();
            let config = spinney::config::effective(&project).unwrap();
            while choice < 10 && run.try_wait().unwrap().is_none() {
                std::thread::sleep(Duration::from_millis(u64::from(random.next_u32() % 40)));
                let db = spinney::lock::status(&project, &config).unwrap().remove(0);
                let (users, kills) =
                    if choice < 7 { (db.holders, &holders) } else { (db.waiting, &waiters) };
                if users.iter().any(|user| user.pid == run.id()) {
                    let kill = if random.next_u32().is_multiple_of(2) {
                        kill_process
                    } else {
                        kill_process_group
                    };
                    let _ = kill(Pid::from_child(&run), Signal::KILL);
                    kills.fetch_add(1, Relaxed);
                    break;
                }
            }
            let ending = run.wait().unwrap();
            assert!(ending.success() || ending.signal() == Some(libc::SIGKILL), "{ending}");
        }
    };
    std::thread::scope(|scope| {
        sessions.iter().for_each(|session| drop(scope.spawn(|| work(session))))
    });
    println!("{} runs; killed holders, waiters, daemons: {:?}", count("ok"), killed());
    assert_eq!((count("overlap"), is_done()), (0, true));
}

#[test]
#[ignore = "needs PostgreSQL"]
fn eight_sessions_never_overlap_while_processes_are_killed() {
    prove(1);
}

#[test]
#[ignore = "needs PostgreSQL"]
fn two_state_folders_never_overlap_under_the_advisory_lock() {
    prove(2);
}
