//! uv, Poetry and plain virtualenvs; pytest, unittest, Django and ruff.

use anyhow::Result;
use serde_json::Value;

use super::checkout::Checkout;
use super::draft::Part;
use crate::shell::{file_name, quoted};

pub const FILES: &[&str] =
    &["pyproject.toml", "setup.py", "requirements.txt", "requirements-dev.txt", "manage.py"];
const REQUIREMENTS: [&str; 8] = [
    "requirements.txt",
    "requirements-dev.txt",
    "requirements_dev.txt",
    "dev-requirements.txt",
    "requirements-test.txt",
    "test-requirements.txt",
    "requirements/dev.txt",
    "requirements/test.txt",
];

/// Where `pyproject.toml` asks for a tool.
#[derive(Clone, Copy, PartialEq)]
enum Declared<'a> {
    Always,
    Extra(&'a str),
    Group(&'a str),
}

pub fn read(checkout: &Checkout, part: &mut Part) -> Result<()> {
    let manifest = checkout.toml("pyproject.toml")?;
    let is_uv = checkout.has("uv.lock");
    let is_poetry =
        !is_uv && (checkout.has("poetry.lock") || !manifest["tool"]["poetry"].is_null());
    // uv and Poetry install only declared tools. For any other they would run the one on `PATH`.
    let can_have = |tool| !(is_uv || is_poetry) || declared(&manifest, tool).is_some();
    let is_test = |path: &&str| {
        let name = file_name(path);
        name.ends_with("_test.py") || name.starts_with("test") && name.ends_with(".py")
    };
    let tests: Vec<_> = checkout.paths().filter(is_test).collect();
    let is_django = checkout.has("manage.py");
    let has_cases = checkout.mentions("*.py", r"^class .*TestCase")?;
    let names_pytest = declared(&manifest, "pytest").is_some()
        || !manifest["tool"]["pytest"].is_null()
        || checkout.has("pytest.ini")
        || checkout.mentions("*requirements*.txt", "^pytest")?
        || checkout.mentions("*.py", "^(import|from) pytest")?;
    let has_pytest = !tests.is_empty() && can_have("pytest") && (names_pytest || !has_cases);
    let sets_ruff = !manifest["tool"]["ruff"].is_null()
        || checkout.first_of(&["ruff.toml", ".ruff.toml"]).is_some();
    let has_ruff = sets_ruff && can_have("ruff");
    let tools = [("pytest", has_pytest), ("ruff", has_ruff)];
    let tools: Vec<_> = tools.iter().filter(|it| it.1).map(|it| it.0).collect();
    let mut places: Vec<_> = tools.iter().filter_map(|tool| declared(&manifest, tool)).collect();
    places.dedup();

    part.tool = "python";
    part.output.extend((!checkout.ignores("__pycache__/a.pyc")?).then_some("__pycache__/"));
    let python = if is_uv {
        let options = options(&places, "--extra", "--group");
        part.setup = Some(format!("uv sync --frozen{options}"));
        format!("uv run --frozen{options} python")
    } else if is_poetry {
        part.setup = Some(format!("poetry install{}", options(&places, "--extras", "--with")));
        part.output.push("poetry.lock");
        "poetry run python".into()
    } else if part.container.is_some() {
        "python".into()
    } else {
        virtualenv(checkout, &manifest, &places, &tools, part)?
    };
    // The image may have the project installed from the main checkout.
    let python =
        if part.container.is_some() { format!("PYTHONPATH=src:. {python}") } else { python };

    if has_ruff {
        // `--no-fix`, since a project's settings can make ruff rewrite files.
        part.check("lint", format!("{python} -m ruff check --no-fix"));
    }
    if has_pytest {
        part.test(format!("{python} -m pytest"), "pytest");
    } else if has_cases && is_django {
        part.test(format!("{python} manage.py test --noinput"), "python manage.py test");
    } else if has_cases && !tests.is_empty() {
        // unittest's discovery enters only folders that are packages.
        let is_plain = |folder: &&str| {
            tests.iter().any(|path| path.starts_with(&format!("{folder}/")))
                && !checkout.has(&format!("{folder}/__init__.py"))
        };
        let start = ["tests", "test"].into_iter().find(is_plain).map(|it| format!(" -s {it}"));
        let run = format!("{python} -m unittest discover{}", start.unwrap_or_default());
        part.test(run, "python -m unittest");
    }
    part.serve = is_django.then(|| format!("{python} manage.py runserver $SPINNEY_PORT"));
    Ok(())
}

/// Adds the steps that make a virtualenv with pip, and returns the path of its interpreter.
fn virtualenv(
    checkout: &Checkout,
    manifest: &Value,
    places: &[Declared],
    tools: &[&str],
    part: &mut Part,
) -> Result<String> {
    let exists = |folder: &&str| checkout.has(&format!("{folder}/pyvenv.cfg"));
    let folder = [".venv", "venv", "env"].into_iter().find(exists).unwrap_or(".venv");
    let files = REQUIREMENTS.iter().filter(|file| checkout.has(file));
    let mut wanted: Vec<_> = files.map(|file| format!("-r {file}")).collect();
    let mut extras = Vec::new();
    for place in places {
        match place {
            Declared::Extra(name) => extras.push(*name),
            // `--group` needs a newer pip than most virtualenvs start with.
            Declared::Group(name) => {
                wanted.extend(strings(&manifest["dependency-groups"][name]).map(quoted))
            }
            Declared::Always => {}
        }
    }
    if checkout.has("setup.py") || !manifest["build-system"].is_null() {
        let extras =
            if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
        wanted.push(format!("-e {}", quoted(&format!(".{extras}"))));
    } else {
        let optional =
            extras.iter().map(|name| &manifest["project"]["optional-dependencies"][name]);
        wanted.extend(
            optional.chain([&manifest["project"]["dependencies"]]).flat_map(strings).map(quoted),
        );
    }
    let undeclared = tools.iter().filter(|tool| declared(manifest, tool).is_none());
    wanted.extend(undeclared.map(|tool| tool.to_string()));
    let (python, mut setup) = (format!("{folder}/bin/python"), format!("python3 -m venv {folder}"));
    // A virtualenv must be ignored, and only Python 3.13 and later write a `.gitignore` into it.
    if !checkout.ignores(&format!("{folder}/"))? {
        setup += &format!(" && echo '*' > {folder}/.gitignore");
    }
    if !wanted.is_empty() {
        setup += &format!(" && {python} -m pip install {}", wanted.join(" "));
    }
    part.setup = Some(setup);
    Ok(python)
}

fn options(places: &[Declared], extra: &str, group: &str) -> String {
    let option = |place: &Declared| match place {
        Declared::Always => String::new(),
        Declared::Extra(name) => format!(" {extra} {}", quoted(name)),
        Declared::Group(name) => format!(" {group} {}", quoted(name)),
    };
    places.iter().map(option).collect()
}

fn declared<'a>(manifest: &'a Value, tool: &str) -> Option<Declared<'a>> {
    // A plugin such as pytest-cov brings its tool along.
    let is_tool = |text: &str| text.split(|c: char| !c.is_alphanumeric()).next() == Some(tool);
    let lists = |list: &Value| {
        strings(list).any(is_tool)
            || list.as_object().is_some_and(|it| it.keys().any(|key| is_tool(key)))
    };
    let holders = |table: &'a Value| -> Vec<&'a str> {
        let entries = table.as_object().into_iter().flatten();
        let holding = entries.filter(|(_, list)| lists(list) || lists(&list["dependencies"]));
        let mut names: Vec<_> = holding.map(|(name, _)| name.as_str()).collect();
        names.sort_by_key(|name| !name.starts_with("test"));
        names
    };
    let (project, uv, poetry) =
        (&manifest["project"], &manifest["tool"]["uv"], &manifest["tool"]["poetry"]);
    let always = [
        &project["dependencies"],
        &uv["dev-dependencies"],
        &poetry["dependencies"],
        &poetry["dev-dependencies"],
    ];
    if always.into_iter().any(lists) {
        return Some(Declared::Always);
    }
    let groups = [holders(&manifest["dependency-groups"]), holders(&poetry["group"])].concat();
    let extra = || holders(&project["optional-dependencies"]).first().copied().map(Declared::Extra);
    groups.first().copied().map(Declared::Group).or_else(extra)
}

fn strings(list: &Value) -> impl Iterator<Item = &str> {
    list.as_array().into_iter().flatten().filter_map(Value::as_str)
}
