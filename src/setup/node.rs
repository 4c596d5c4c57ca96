//! npm, pnpm, Yarn and Bun.

use anyhow::Result;
use serde_json::Value;

use super::checkout::Checkout;
use super::draft::Part;
use super::scripts::{Scripts, has_any};

#[derive(PartialEq)]
struct Manager {
    name: &'static str,
    lockfiles: &'static [&'static str],
    /// Installs from the lockfile. Neither this command nor the next writes one.
    locked_install: &'static str,
    install: &'static str,
}

#[rustfmt::skip]
const MANAGERS: [Manager; 4] = [
    Manager { name: "pnpm", lockfiles: &["pnpm-lock.yaml"], locked_install: "install --frozen-lockfile", install: "install --no-lockfile" },
    Manager { name: "yarn", lockfiles: &["yarn.lock"], locked_install: "install --frozen-lockfile", install: "install --no-lockfile" },
    Manager { name: "bun", lockfiles: &["bun.lock", "bun.lockb"], locked_install: "install --frozen-lockfile", install: "install --no-save" },
    NPM,
];
const NPM: Manager = Manager {
    name: "npm",
    lockfiles: &["package-lock.json", "npm-shrinkwrap.json"],
    locked_install: "ci",
    install: "install --no-package-lock",
};
/// Yarn 2 and later.
const MODERN_YARN: Manager = Manager {
    name: "yarn",
    lockfiles: &["yarn.lock"],
    locked_install: "install --immutable",
    install: "install",
};

const CHECKS: [(&str, &[&str]); 2] = [
    ("lint", &["lint", "lint:check", "lint:ci"]),
    ("types", &["typecheck", "type-check", "check-types", "check:types", "test:types"]),
];
const TESTS: &[&str] = &["test", "test:ci", "test:run", "test:unit"];
/// Unless `CI` is set, these watch files or write new snapshots.
const NEED_CI_VARIABLE: &str = "vitest jest react-scripts craco react-app-rewired";
const TAKE_PORT_OPTION: &str = "vite next nuxt nuxi astro ng webpack webpack-dev-server parcel \
    gatsby docusaurus vitepress vue-cli-service react-router";

pub fn read(checkout: &Checkout, part: &mut Part) -> Result<()> {
    let manifest = checkout.json("package.json")?;
    let (manager, scripts) = (manager(checkout, &manifest)?, Scripts::of(&manifest));
    let tool = manager.name;
    part.tool = tool;
    let has_entries = |key| manifest[key].as_object().is_some_and(|map| !map.is_empty());
    let is_locked = manager.lockfiles.iter().any(|name| checkout.tracks(name));
    if is_locked || has_entries("dependencies") || has_entries("devDependencies") {
        let install = if is_locked { manager.locked_install } else { manager.install };
        part.setup = Some(format!("{tool} {install}"));
        part.output.extend(installed_files(checkout, &manager)?);
    }
    let run = |script: &str| match script {
        "test" if tool != "bun" => format!("{tool} test"),
        _ => format!("{tool} run {script}"),
    };
    let test = scripts.pick(TESTS, part);
    let in_test = test.map(|test| scripts.commands(test)).unwrap_or_default();
    for (name, candidates) in CHECKS {
        if let Some(script) = scripts.pick(candidates, part)
            && !scripts.commands(script).iter().all(|command| in_test.contains(command))
        {
            part.check(name, run(script));
        }
    }
    if let Some(test) = test {
        let prefix = if scripts.uses(test, NEED_CI_VARIABLE) { "CI=true " } else { "" };
        part.test(format!("{prefix}{}", run(test)), run(test));
    }
    let serve = |script| serve(checkout, &scripts.commands(script), &run(script), tool);
    part.serve = ["dev", "start", "serve"].into_iter().find_map(serve);
    Ok(())
}

fn manager(checkout: &Checkout, manifest: &Value) -> Result<Manager> {
    let declared = manifest["packageManager"].as_str().and_then(|it| it.split_once('@'));
    let named = MANAGERS.into_iter().find(|it| declared.is_some_and(|(name, _)| name == it.name));
    let locked = || MANAGERS.into_iter().find(|it| checkout.first_of(it.lockfiles).is_some());
    let manager = named.or_else(locked).unwrap_or(NPM);
    let is_modern = manager.name == "yarn"
        && match declared {
            Some((_, version)) => !version.starts_with("1."),
            None => checkout.mentions("yarn.lock", "^__metadata:")?,
        };
    Ok(if is_modern { MODERN_YARN } else { manager })
}

fn installed_files(checkout: &Checkout, manager: &Manager) -> Result<&'static [&'static str]> {
    if *manager != MODERN_YARN {
        return Ok(&["node_modules/"]);
    }
    // Plug'n'Play is the default.
    Ok(match checkout.mentions(".yarnrc.yml", "^nodeLinker:.*(node-modules|pnpm)")? {
        true => &["node_modules/", ".yarn/install-state.gz"],
        false => &[".pnp.cjs", ".yarn/install-state.gz"],
    })
}

/// Only a script that is known to take its port from outside can serve a session.
fn serve(checkout: &Checkout, commands: &[Vec<String>], run: &str, tool: &str) -> Option<String> {
    let [words] = commands else { return None };
    let sets_port = |word: &String| word == "-p" || word.starts_with("--port");
    if words.iter().any(sets_port) || has_any(words, "build --watch") && !has_any(words, "node") {
        return None;
    }
    if has_any(words.get(..1)?, TAKE_PORT_OPTION) {
        let separator = if tool == "npm" { " --" } else { "" };
        return Some(format!("{run}{separator} --port $SPINNEY_PORT"));
    }
    if has_any(words, "react-scripts craco") {
        return Some(format!("BROWSER=none PORT=$SPINNEY_PORT {run}"));
    }
    let reads_port = |file: &String| {
        checkout.has(file) && checkout.text(file).is_ok_and(|code| code.contains("env.PORT"))
    };
    words.iter().any(reads_port).then(|| format!("PORT=$SPINNEY_PORT {run}"))
}
