//! The database servers that `.env` files would hand to agents, and the user's decision on them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail};
use regex::Regex;
use serde::{Deserialize, Serialize};

use crate::config::{self, Config};
use crate::git::Git;
use crate::process::Env;
use crate::project::Project;
use crate::worktree::deps::Wanted;
use crate::worktree::dotenv::{self, Setting};
use crate::{files, text};

const TOP_FILE: &str = ".env";
const ENGINES: &str = "postgres|postgis|pgsql|mysql|mariadb|mongo|sqlserver|mssql|oracle|cockroach|\
    clickhouse|libsql|neo4j|cassandra";

/// The user's decisions on database servers. They are personal, as `.env` is, so they are kept in
/// the state folder and not in the config.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Decisions {
    /// The addresses that agents may use.
    shared: BTreeSet<String>,
    /// `init` wrote the database's lock by itself, so the lock is no decision of the user's.
    is_lock_proposed: bool,
}

pub fn decisions_file(project: &Project) -> PathBuf {
    project.state.join("databases.json")
}

impl Decisions {
    fn read(project: &Project) -> Result<Self> {
        let file = decisions_file(project);
        let Some(text) = files::read_text(&file, 1 << 20)? else { return Ok(Self::default()) };
        serde_json::from_str(&text)
            .with_context(|| format!("{} is damaged; delete it to decide again", file.display()))
    }

    fn write(&self, project: &Project) -> Result<()> {
        files::write_durable(&decisions_file(project), serde_json::to_vec(self)?)
    }
}

#[derive(Clone)]
struct Server {
    file: PathBuf,
    /// The variables that point at the server. Changing any one of them leads to another, and the
    /// first is the one that messages suggest.
    settings: Vec<String>,
    /// The value of the last variable in `settings`.
    value: String,
    /// The server's address, without the user and the password.
    address: String,
}

/// The servers that the user has yet to decide on. Its `Display` explains the risk and the choices.
#[derive(Clone)]
pub struct Undecided {
    servers: Vec<Server>,
    is_locked: bool,
    /// False if git tracks the file, or the user's shell has exported its settings.
    can_withhold: bool,
}

impl Undecided {
    pub fn find(project: &Project, config: &Config, env: &Env) -> Result<Option<Self>> {
        let (decisions, is_locked) = (Decisions::read(project)?, has_lock(config));
        if is_locked && !decisions.is_lock_proposed {
            return Ok(None);
        }
        let (main, top) = (&project.main, Path::new(TOP_FILE));
        let wanted = Wanted::read(main, &config.worktree)?;
        let mut paths = dotenv::ignored(project, env)?;
        let is_tracked = main.join(top).is_file()
            && !paths.iter().any(|path| path == top)
            && !Git::with_env(main, env).args(["ls-files", TOP_FILE]).bytes()?.is_empty();
        paths.extend(is_tracked.then(|| top.to_owned()));
        let is_unavoidable = |it: &Server| (is_tracked && it.file == top) || it.is_exported(env);
        let mut servers: Vec<_> =
            paths.iter().flat_map(|path| servers(path, &dotenv::read(&main.join(path)))).collect();
        servers.retain(|it| is_unavoidable(it) || wanted.matches(main, &it.file));
        servers.retain(|it| !decisions.shared.contains(&it.address) && !it.is_replaced(config));
        let can_withhold = !servers.iter().any(is_unavoidable);
        Ok((!servers.is_empty()).then_some(Self { servers, is_locked, can_withhold }))
    }

    /// The servers that are undecided under the trusted config, if there are any.
    pub fn now(project: &Project, env: &Env) -> Result<Option<Self>> {
        Self::find(project, &config::effective(project)?, env)
    }

    /// Lets agents and gates use these servers from now on.
    pub fn share(&self, project: &Project) -> Result<()> {
        let mut decisions = Decisions::read(project)?;
        decisions.shared.extend(self.servers.iter().map(|it| it.address.clone()));
        decisions.write(project)
    }

    pub fn addresses(&self) -> String {
        text::distinct(self.servers.iter().map(|it| &*it.address)).join(", ")
    }
}

impl fmt::Display for Undecided {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = |server: &Server| text::one_line(&server.file.to_string_lossy());
        for it in &self.servers {
            writeln!(f, "{} in {} names the database {}.", it.settings[0], file(it), it.address)?;
        }
        let names = text::distinct(self.servers.iter().map(|it| &*it.settings[0])).join(", ");
        write!(
            f,
            "Agents and gates could migrate or empty it, so nothing starts until you choose:\n\
             - Let them use it: run `spinney trust --database`\n\
             - Give them another: set {names} under [env] in spinney.toml"
        )?;
        if !self.is_locked {
            f.write_str(
                "\n- Have them take turns with it: add [resources.db] with its `commands`",
            )?;
        }
        if self.can_withhold {
            let lines = text::distinct(self.servers.iter().map(|it| format!("!/{}", file(it))));
            write!(f, "\n- Keep the file from them: add {} to .worktreeinclude", lines.join(", "))?;
        }
        Ok(())
    }
}

/// Fails, with the choices, while there is something to decide.
pub fn require_decision(project: &Project, config: &Config, env: &Env) -> Result<()> {
    match Undecided::find(project, config, env)? {
        Some(undecided) => bail!("{undecided}"),
        None => Ok(()),
    }
}

/// Fails if a session can reach a database that is not its own. Its own is one whose address varies
/// with the session, or one that `on_create` wrote: `files` has that and `earlier_files` does not.
pub fn require_own(
    config: &Config,
    user_env: &Env,
    files: &BTreeMap<PathBuf, String>,
    earlier_files: &BTreeMap<PathBuf, String>,
) -> Result<()> {
    let exported = user_env.iter().filter_map(|(name, it)| name.to_str().zip(it.to_str()));
    let variables = exported.chain(config.env.iter().map(|(name, it)| (&**name, &**it)));
    let variables: Vec<_> = variables.collect();
    let addresses = |files: &BTreeMap<PathBuf, String>| {
        let of_file = |content: &str| {
            let mut settings = dotenv::parse(content);
            // A variable wins over a file's line.
            let set = |&(name, it): &(&str, &str)| Setting { name: name.into(), value: it.into() };
            settings.extend(variables.iter().map(set));
            servers(Path::new(TOP_FILE), &settings).into_iter().map(|it| it.address)
        };
        let contents = files.values().map(String::as_str).chain([""]);
        contents.flat_map(of_file).collect::<BTreeSet<_>>()
    };
    let varies = |it: &str| it.contains("{name}") || config::ports::are_named_in(it);
    match addresses(files).intersection(&addresses(earlier_files)).find(|it| !varies(it)) {
        Some(shared) => bail!(
            "{shared} is not its own, so nothing was run. To give each session a database, put \
             {{port}} in its name under [env], and $SPINNEY_PORT in `on_create` and `on_remove`"
        ),
        None => Ok(()),
    }
}

pub(super) fn note_proposed_lock(project: &Project) -> Result<()> {
    Decisions { is_lock_proposed: true, ..Decisions::read(project)? }.write(project)
}

/// Whether a resource looks like a database's lock, judging by its name and its variables.
fn has_lock(config: &Config) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(r"(?i)db($|[^a-z])|(^|[^a-z])(db|pg)|database|sql|postgres|mongo")
    });
    config.resources.iter().any(|(name, resource)| {
        let is_used = !resource.commands.is_empty()
            || config.gates.iter().any(|gate| gate.locks.contains(name));
        let mut names = resource.env.keys().chain([name]);
        is_used && (resource.postgres.is_some() || names.any(|name| NAME.is_match(name)))
    })
}

impl Server {
    fn is_exported(&self, env: &Env) -> bool {
        self.settings.last().and_then(|name| env.get(name)).is_some_and(|it| *it == *self.value)
    }

    fn is_replaced(&self, config: &Config) -> bool {
        let on_create = config.worktree.on_create.as_deref().unwrap_or_default();
        let is_written =
            |name| on_create.contains(&format!("{name}=")) && on_create.contains(".env");
        self.settings.iter().any(|name| config.env.contains_key(name) || is_written(name))
    }
}

fn servers(file: &Path, settings: &[Setting]) -> Vec<Server> {
    static HOST: LazyLock<Regex> = LazyLock::new(|| {
        text::regex(
            r"^((?:[A-Z0-9_]*_)?(?:DB|DATABASE|PG|POSTGRES(?:QL)?|MYSQL|MARIADB|MONGO(?:DB)?|MSSQL)_?)(?:HOST(?:NAME)?|SERVER)$",
        )
    });
    let get = |name: &str| settings.iter().rfind(|it| it.name == name).map(|it| &*it.value);
    let server = |Setting { name, value }: &Setting| {
        if let Some(address) = address_in(value) {
            return Some((vec![name.clone()], address));
        }
        let prefix = &HOST.captures(name).filter(|_| !value.is_empty())?[1];
        let named = |ends: &[&str]| {
            let mut names = ends.iter().map(|end| format!("{prefix}{end}"));
            names.find_map(|name| Some((get(&name)?, name)))
        };
        let engine = named(&["CONNECTION", "ENGINE", "DRIVER", "CLIENT", "TYPE"]);
        if engine.is_some_and(|(engine, _)| engine.contains("sqlite")) {
            return None;
        }
        Some(match named(&["DATABASE", "NAME", "DB"]) {
            Some((database, key)) => (vec![key, name.clone()], format!("{value}/{database}")),
            None => (vec![name.clone()], value.clone()),
        })
    };
    let found = settings.iter().filter(|it| get(&it.name) == Some(&it.value)).filter_map(server);
    let complete = |(settings, address): (Vec<String>, String)| Server {
        file: file.into(),
        value: settings.last().and_then(|name| get(name)).unwrap_or_default().into(),
        settings,
        address: text::one_line(&address),
    };
    found.map(complete).collect()
}

/// The server and database of a URL or another connection string.
fn address_in(value: &str) -> Option<String> {
    static FORMS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
        let url =
            format!(r"(?i)^(?:jdbc:|prisma\+)?((?:{ENGINES})[a-z0-9+]*://)(?:[^?;]*@)?([^?;]*)");
        [url.as_str(), r"@tcp\(([^)]*)\)(/[^?]*)"].map(|it| Regex::new(it).expect("is valid"))
    });
    let value = config::hide_passwords(value);
    if let Some(found) = FORMS.iter().find_map(|form| form.captures(&value)) {
        return Some(format!("{}{}", &found[1], &found[2]));
    }
    // As in `host=db dbname=shop` and `Server=db;Database=shop`.
    let part = |keys: &[&str]| {
        let mut pairs = value.split([';', ' ', ':']).filter_map(|it| it.split_once('='));
        pairs.find(|(key, _)| keys.contains(&&*key.to_lowercase())).map(|(_, value)| value)
    };
    let (host, database) = (part(&["host", "server"])?, part(&["dbname", "database", "catalog"])?);
    Some(format!("{host}/{database}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn servers_are_found_in_the_usual_forms_and_shown_without_passwords() {
        for (content, expected) in [
            ("DATABASE_URL=\"postgres://me:p?w@d@db:5432/shop?x=1\"", "postgres://db:5432/shop"),
            ("URL=postgresql+asyncpg:///shop", "postgresql+asyncpg:///shop"),
            ("URL=jdbc:mysql://db/shop?password=pw", "mysql://db/shop"),
            ("MONGO=mongodb+srv://me:pw@cluster.test/shop", "mongodb+srv://cluster.test/shop"),
            ("DSN=me:pw@tcp(db:3306)/shop?tls=true", "db:3306/shop"),
            ("DSN=Server=db;Database=shop;Password=pw", "db/shop"),
            ("DB_CONNECTION=mysql\nDB_HOST=127.0.0.1\nDB_DATABASE=shop", "127.0.0.1/shop"),
            ("PGHOST=db", "db"),
            ("DB_CONNECTION=sqlite\nDB_HOST=127.0.0.1", ""),
            ("URL=sqlite:///dev.db\nDB_HOST=\nMAIL_HOST=smtp\n# URL=postgres://db/shop", ""),
        ] {
            let found = servers(Path::new(".env"), &dotenv::parse(content));
            assert_eq!(found.into_iter().map(|it| it.address).collect::<String>(), expected);
        }
    }
}
