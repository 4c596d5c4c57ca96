//! A private PostgreSQL server on loopback, with TLS.

use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::{Pid, Signal};

use super::{eventually, stdout_of, write};

/// That of the role `app`. The role `postgres` needs none.
pub const PASSWORD: &str = "s3cret/@word";
const NOBODY: u32 = 65534;

pub struct Postgres {
    folder: tempfile::TempDir,
    server: Child,
    pub port: u16,
}

impl Postgres {
    pub fn start() -> Self {
        let folder = tempfile::tempdir().unwrap();
        let is_root = rustix::process::geteuid().is_root();
        if is_root {
            std::os::unix::fs::chown(folder.path(), Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let command = |program: &Path, args: &str| {
            let mut command = Command::new(program);
            command.args(args.split_whitespace()).current_dir(folder.path());
            command.env_clear().env("PATH", "/usr/bin:/bin");
            if is_root {
                command.uid(NOBODY).gid(NOBODY);
            }
            command
        };
        stdout_of(&mut command(&program("initdb"), "-D data -U postgres -A trust --no-sync"));
        let certificate = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes
            -subj /CN=localhost -addext subjectAltName=DNS:localhost
            -addext basicConstraints=critical,CA:FALSE -keyout data/server.key -out data/server.crt";
        stdout_of(&mut command("openssl".as_ref(), certificate));
        let access =
            "host all postgres 127.0.0.1/32 trust\nhostssl all app 127.0.0.1/32 scram-sha-256\n";
        write(&folder.path().join("data/pg_hba.conf"), access);
        let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let options = format!("-D data -F -l -h 127.0.0.1 -p {port} -c unix_socket_directories=");
        let server = command(&program("postgres"), &options).stderr(Stdio::null()).spawn().unwrap();
        let postgres = Self { folder, server, port };
        eventually("PostgreSQL answers", || {
            postgres.psql("select").output().unwrap().status.success()
        });
        postgres.query(&format!("create role app login password '{PASSWORD}'"));
        postgres
    }

    pub fn url(&self) -> String {
        format!("postgres://postgres@127.0.0.1:{}/postgres?sslmode=disable", self.port)
    }

    pub fn certificate(&self) -> PathBuf {
        self.folder.path().join("data/server.crt")
    }

    fn psql(&self, sql: &str) -> Command {
        let mut command = Command::new(program("psql"));
        command.env_clear().args([&self.url(), "-XAtqc", sql]);
        command
    }

    #[track_caller]
    pub fn query(&self, sql: &str) -> String {
        stdout_of(&mut self.psql(sql)).trim_end().to_owned()
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        let _ = rustix::process::kill_process(Pid::from_child(&self.server), Signal::QUIT);
        let _ = self.server.wait();
    }
}

/// One of PostgreSQL's programs, from where Debian keeps them or else from `PATH`.
pub fn program(name: &str) -> PathBuf {
    let versions = std::fs::read_dir("/usr/lib/postgresql").into_iter().flatten().flatten();
    let debian =
        versions.map(|version| version.path().join("bin").join(name)).filter(|p| p.exists());
    debian.max().or_else(|| which::which(name).ok()).expect("PostgreSQL is not installed")
}
