//! A repository with its worktrees and its state folder, as one JSON file that names no machine.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use crate::support::Repo;

const FOLDERS: [&str; 3] = ["shop", "shop.worktrees", "state"];
/// What belongs to one machine, or to git's templates, or is part of the database.
const LEFT_OUT: [&str; 7] = [
    "bin/spinney",
    ".copied-from",
    "daemon.log",
    "hooks",
    "description",
    "state.db-wal",
    "state.db-shm",
];

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Entry {
    Folder,
    Link(String),
    Text(String),
    Program(String),
    Base64(String),
    Database(Vec<String>),
}

/// The root, and the state folder's name, which is made from it; each with what stands for it.
fn places(repo: &Repo) -> [(String, &'static str); 2] {
    let key = repo.project().state.file_name().unwrap().display().to_string();
    [(repo.root.display().to_string(), "@ROOT@"), (key, "@KEY@")]
}

pub fn pack(repo: &Repo) -> String {
    let mut entries = BTreeMap::new();
    for folder in FOLDERS {
        let mut walk = ignore::WalkBuilder::new(repo.root.join(folder));
        walk.standard_filters(false)
            .filter_entry(|it| !LEFT_OUT.iter().any(|n| it.path().ends_with(n)));
        for path in walk.build().flatten().map(|entry| entry.into_path()) {
            let name = path.strip_prefix(&repo.root).unwrap().to_owned();
            entries.extend(read(&path, &repo.root).map(|entry| (name, entry)));
        }
    }
    let line = |(path, entry)| format!("{}: {}", serde_json::json!(path), serde_json::json!(entry));
    let text = format!("{{\n{}\n}}\n", entries.iter().map(line).collect::<Vec<_>>().join(",\n"));
    places(repo).iter().fold(text, |text, (place, mark)| text.replace(place, mark))
}

/// `None` for a socket, a folder that its content implies, or a file that has just gone.
fn read(path: &Path, root: &Path) -> Option<Entry> {
    let kind = path.symlink_metadata().ok()?;
    if kind.is_symlink() {
        return Some(Entry::Link(path.read_link().ok()?.display().to_string()));
    } else if kind.is_dir() {
        let is_file_or_folder = |it: fs::DirEntry| it.path().is_file() || it.path().is_dir();
        let is_implied = path.read_dir().ok()?.flatten().any(is_file_or_folder);
        return (!is_implied).then_some(Entry::Folder);
    } else if path.ends_with("state.db") {
        return Some(Entry::Database(dump(path)));
    }
    Some(match String::from_utf8(kind.is_file().then(|| fs::read(path).ok())??) {
        Ok(text) if kind.mode() & 0o100 != 0 => Entry::Program(text),
        Ok(text) => Entry::Text(text),
        Err(binary) => {
            let root = root.as_os_str().as_encoded_bytes();
            assert!(memchr::memmem::find(binary.as_bytes(), root).is_none(), "{}", path.display());
            Entry::Base64(BASE64_STANDARD.encode(binary.as_bytes()))
        }
    })
}

fn dump(database: &Path) -> Vec<String> {
    let database = Connection::open(database).unwrap();
    let column = |query: &str| -> Vec<String> {
        let mut query = database.prepare(query).unwrap();
        query.query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
    };
    let mut sql = column("SELECT sql FROM sqlite_schema WHERE sql NOT NULL ORDER BY rowid");
    for table in column("SELECT name FROM sqlite_schema WHERE type = 'table' ORDER BY rowid") {
        let values =
            column(&format!("SELECT 'quote(' || name || ')' FROM pragma_table_info('{table}')"));
        let values = values.join(" || ', ' || ");
        sql.extend(column(&format!(
            "SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}"
        )));
    }
    sql.extend(column("SELECT 'PRAGMA user_version = ' || user_version FROM pragma_user_version"));
    sql
}

pub fn unpack(archive: &str) -> Repo {
    let repo = Repo::init(&[]);
    let text =
        places(&repo).iter().fold(archive.to_owned(), |it, (place, mark)| it.replace(mark, place));
    fs::remove_dir_all(&repo.main).unwrap();
    for (name, entry) in serde_json::from_str::<BTreeMap<String, Entry>>(&text).unwrap() {
        let path = repo.root.join(name);
        spinney::files::create_private_dir(path.parent().unwrap()).unwrap();
        match entry {
            Entry::Folder => spinney::files::create_private_dir(&path).unwrap(),
            Entry::Link(target) => symlink(target, path).unwrap(),
            Entry::Text(text) => fs::write(path, text).unwrap(),
            Entry::Program(text) => {
                fs::write(&path, text).unwrap();
                fs::set_permissions(path, Permissions::from_mode(0o755)).unwrap();
            }
            Entry::Base64(text) => fs::write(path, BASE64_STANDARD.decode(text).unwrap()).unwrap(),
            Entry::Database(sql) => {
                let script = format!("BEGIN; {}; COMMIT", sql.join(";\n"));
                Connection::open(path).unwrap().execute_batch(&script).unwrap();
            }
        }
    }
    repo
}
