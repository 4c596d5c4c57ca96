//! Writes the sample repository from the files under `demo/`.

use std::path::{Path, PathBuf};

use anyhow::Result;

use super::AGENT_ROLE;
use crate::git::Git;
use crate::{config, files, process, shell};

macro_rules! sample {
    ($path:literal) => {
        include_str!(concat!("../../demo/", $path))
    };
}
pub(super) use sample;

const FILES: [(&str, &str); 14] = [
    (".gitignore", ".env\n.claude/\nvendor/\n"),
    ("README.md", sample!("project/README.md")),
    ("test.sh", sample!("project/test.sh")),
    ("src/cart.sh", sample!("project/src/cart.sh")),
    ("src/orders.sh", sample!("project/src/orders.sh")),
    ("tests/cart.sh", sample!("project/tests/cart.sh")),
    ("tests/orders.sh", sample!("project/tests/orders.sh")),
    (".spinney/issues/1.md", sample!("project/issues/1.md")),
    (".spinney/issues/2.md", sample!("project/issues/2.md")),
    (".spinney/issues/3.md", sample!("project/issues/3.md")),
    (".spinney/issues/4.md", sample!("project/issues/4.md")),
    ("vendor/expect/expect.sh", sample!("vendor/expect.sh")),
    ("vendor/money/money.sh", sample!("vendor/money.sh")),
    (".claude/skills/shop/SKILL.md", sample!("harness/SKILL.md")),
];

/// Returns the main checkout.
pub fn write(root: &Path, real_agent: Option<&str>) -> Result<PathBuf> {
    let main = root.join("shop");
    let database = root.join("test.db");
    let env = format!("DATABASE={}\n", shell::quoted(&database.to_string_lossy()));
    let program = toml::Value::from(&*process::own_path().to_string_lossy());
    let config = format!(
        "agent = {}\n\n{}\n[agents.scripted]\ncommand = [{program}, \"{AGENT_ROLE}\"]\nreports_status = true\n",
        toml::Value::from(real_agent.unwrap_or("scripted")),
        sample!("project/spinney.toml"),
    );
    for (path, content) in FILES.into_iter().chain([(".env", &*env), (config::FILE_NAME, &*config)])
    {
        files::write_atomic(&main.join(path), content)?;
    }
    // The user's identity, signing and hooks have no part in a sample.
    let commands: [&[&str]; 7] = [
        &["init", "--quiet", "--initial-branch=main"],
        &["config", "user.name", "spinney demo"],
        &["config", "user.email", "demo@example.com"],
        &["config", "commit.gpgSign", "false"],
        &["config", "core.hooksPath", "/dev/null"],
        &["add", "--all"],
        &["commit", "--quiet", "--message", "Open the shop"],
    ];
    commands.into_iter().try_for_each(|args| Git::new(&main).args(args).run())?;
    Ok(main)
}
