//! The part of the first prompt on the session's own ports, servers and database.

use crate::config::{Config, Server, ports};

/// Empty for a project that sets up none of them.
pub fn describe(config: &Config, first_port: u16) -> String {
    let servers = config.worktree.serve.as_ref().map(|it| it.servers(first_port));
    let variables = config.env.iter().filter(|(_, value)| ports::are_named_in(value));
    // Only names, since a value may hold a password.
    let variables: Vec<_> = variables.map(|(name, _)| format!("${name}")).collect();
    let mut parts = Vec::new();
    if servers.is_some() || !variables.is_empty() {
        let last = first_port.saturating_add(ports::COUNT - 1);
        parts.push(format!(
            "The ports {first_port} to {last} are yours. Listen on no others, since other agents \
             and the developer use this machine too."
        ));
    }
    if !variables.is_empty() {
        parts.push(format!("These variables are already set for them: {}.", variables.join(", ")));
    }
    if config.worktree.on_create.is_some() && config.worktree.on_remove.is_some() {
        parts.push(
            "If you have a database of your own, `spinney reset-db` makes it anew, without its data."
                .into(),
        );
    }
    if let Some(servers) = servers {
        parts.push(format!(
            "`spinney serve` starts the following in the background and returns once it answers, \
             `spinney log $SPINNEY_SESSION NAME` prints its output, and `spinney serve --stop` \
             ends it:{}",
            servers.iter().map(entry).collect::<String>()
        ));
    }
    parts.join(" ")
}

fn entry(server: &Server) -> String {
    format!(
        "\n- {} at {}, with {}={}: {}",
        server.name.as_deref().unwrap_or("serve"),
        server.url(),
        server.port_variable(),
        server.port,
        server.command.trim()
    )
}
