//! A Compose file: its databases, and the service that holds the project's code.

use std::collections::HashSet;

use anyhow::{Context, Result};
use yaml_rust2::Yaml;

use super::checkout::{Checkout, broken};
use crate::shell::{file_name, quoted};

/// The names of Compose files. This list and the next are in Compose's order of preference.
const FILES: &[&str] =
    &["compose.yaml", "compose.yml", "docker-compose.yml", "docker-compose.yaml"];
const OVERRIDES: &[&str] = &[
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];
const DATABASES: &str = "postgres postgresql postgis pgvector timescaledb mysql mysql-server mariadb \
    mongo mongodb cockroach clickhouse-server";
/// These mount the code, but cannot run it.
const WEB_SERVERS: &str = "nginx caddy httpd traefik";
const USUAL_SERVICES: [&str; 5] = ["app", "web", "laravel.test", "php", "api"];
/// Patterns for a gate's `infra`: output which shows that Docker or the service is not running.
pub const NOT_UP: &[&str] = &["service .* is not running", "connect to the [Dd]ocker"];

#[derive(Default)]
pub struct Services {
    pub databases: Vec<String>,
    pub container: Option<Container>,
}

pub struct Container {
    pub service: String,
    /// The path at which the container mounts the main checkout.
    mount: String,
}

impl Container {
    /// `command` in the container's view of the worktree. Compose itself runs in the main
    /// checkout, whose folder names the project and holds its `.env`.
    pub fn run(&self, command: &str) -> String {
        let command = match command.contains(['&', '=']) {
            true => format!("sh -c {}", quoted(command)),
            false => command.to_owned(),
        };
        let folder = format!(r#"{}"${{SPINNEY_WORKTREE#"$SPINNEY_MAIN"}}""#, quoted(&self.mount));
        let service = quoted(&self.service);
        format!(r#"(cd "$SPINNEY_MAIN" && docker compose exec -T -w {folder} {service} {command})"#)
    }
}

pub fn read(checkout: &Checkout) -> Result<Services> {
    let (mut databases, mut containers, mut unfit) = (Vec::new(), Vec::new(), HashSet::new());
    let mut listed = HashSet::new();
    for file in [FILES, OVERRIDES].into_iter().filter_map(|names| checkout.first_of(names)) {
        let documents = crate::yaml::load(&checkout.text(file)?);
        let documents = documents.with_context(|| broken(file, "YAML"))?;
        for (name, service) in documents.iter().filter_map(|it| it["services"].as_hash()).flatten()
        {
            let Some(name) = name.as_str().map(String::from) else { continue };
            let image = field(service, "image").as_str().unwrap_or_default();
            let image = file_name(image).split([':', '@']).next().unwrap_or_default();
            let is_among = |list: &str| list.split(' ').any(|it| it == image || it == name);
            if is_among(DATABASES) && listed.insert(name.clone()) {
                databases.push(name.clone());
            }
            if is_among(DATABASES) || is_among(WEB_SERVERS) {
                unfit.insert(name.clone());
            }
            let volumes = field(service, "volumes").as_vec().into_iter().flatten();
            let mount = volumes.filter_map(mount_of_checkout).next();
            containers.extend(mount.map(|mount| Container { service: name, mount }));
        }
    }
    containers.retain(|it| !unfit.contains(&it.service));
    let container = containers.into_iter().min_by_key(|it| !USUAL_SERVICES.contains(&&*it.service));
    Ok(Services { databases, container })
}

/// A service's own value, or one that it merges in with `<<`.
fn field<'a>(service: &'a Yaml, key: &'a str) -> &'a Yaml {
    let merged = &service["<<"];
    let others = merged.as_vec().map_or(std::slice::from_ref(merged), Vec::as_slice);
    let mut values = std::iter::once(service).chain(others).map(|it| &it[key]);
    values.find(|value| !value.is_badvalue()).unwrap_or(&service[key])
}

fn mount_of_checkout(volume: &Yaml) -> Option<String> {
    let (source, target) = match volume.as_str() {
        Some(short) => {
            short.split_once(':').map(|(source, rest)| (source, rest.split(':').next()))?
        }
        None => (volume["source"].as_str()?, volume["target"].as_str()),
    };
    let target = target.filter(|target| target.starts_with('/') && !target.contains('$'))?;
    let is_checkout = matches!(source.trim_end_matches('/'), "." | "$PWD" | "${PWD}");
    is_checkout.then(|| target.trim_end_matches('/').to_owned())
}
