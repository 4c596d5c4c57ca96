//! From a resource's `postgres` setting to what a connection needs. No error quotes the URL.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tokio_postgres::Config;
use tokio_postgres::config::SslMode;
use tokio_postgres_rustls::MakeRustlsConnect;

use super::tls::{self, Verify};
use crate::config::PostgresUrl;
use crate::process::variable;

pub struct Server {
    pub(super) config: Config,
    pub(super) tls: MakeRustlsConnect,
}

impl Server {
    /// Parses `url`, with its variables taken from this process's environment.
    pub fn at(url: &PostgresUrl) -> Result<Self> {
        let url = expand(url.as_str())?;
        ensure!(
            url.starts_with("postgres://") || url.starts_with("postgresql://"),
            "it must start with postgres://"
        );
        let (address, query) = url.split_once('?').unwrap_or((&url, ""));
        let (mut mode, mut roots) = (variable("PGSSLMODE"), variable("PGSSLROOTCERT"));
        let decode = |value| Some(percent_decode_str(value).decode_utf8_lossy().into_owned());
        let mut others = Vec::new();
        for parameter in query.split('&') {
            match parameter.split_once('=') {
                Some(("sslmode", value)) => mode = decode(value),
                Some(("sslrootcert", value)) => roots = decode(value),
                // `schema` is Prisma's parameter, and has no bearing on a lock.
                Some(("schema", _)) => {}
                _ => others.push(parameter),
            }
        }
        let mut config: Config =
            format!("{address}?{}", others.join("&")).parse().map_err(|_| {
                anyhow!("it has a bad port or parameter, or a password that is not percent-encoded")
            })?;
        ensure!(config.get_hosts().len() + config.get_hostaddrs().len() > 0, "it names no host");
        if let (None, Some(password)) = (config.get_password(), variable("PGPASSWORD")) {
            config.password(password);
        }
        // As in libpq, naming root certificates turns on verification.
        let implied = match roots.as_deref() {
            None => Verify::Nothing,
            Some("system") => Verify::Host,
            Some(_) => Verify::Issuer,
        };
        let (mode, verify) = match mode.as_deref() {
            Some("disable") => (SslMode::Disable, Verify::Nothing),
            None if implied == Verify::Host => (SslMode::Require, implied),
            None | Some("allow" | "prefer") => (SslMode::Prefer, implied),
            Some("require") => (SslMode::Require, implied),
            Some("verify-ca") if implied == Verify::Issuer => (SslMode::Require, implied),
            // Anybody can get a certificate from a public issuer, so the host must match too.
            Some("verify-ca" | "verify-full") => (SslMode::Require, Verify::Host),
            Some(_) => {
                bail!("`sslmode` must be disable, allow, prefer, require, verify-ca or verify-full")
            }
        };
        // These end a wait on a dead connection, during which no heartbeat can be sent.
        config.ssl_mode(mode).keepalives(true).tcp_user_timeout(super::RESPONSE_TIMEOUT);
        config.keepalives_idle(Duration::from_secs(4));
        config.keepalives_interval(super::HEARTBEAT).keepalives_retries(3);
        let roots = roots.filter(|roots| roots != "system");
        Ok(Self { config, tls: tls::connector(verify, roots.as_deref())? })
    }
}

/// Replaces `$NAME` and `${NAME}`. A value that stands for a user or password is percent-encoded.
fn expand(mut rest: &str) -> Result<String> {
    let mut url = String::new();
    while let Some((before, after)) = rest.split_once('$') {
        url += before;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '_';
        let name;
        (name, rest) = match after.strip_prefix('{') {
            Some(braced) => braced.split_once('}').unwrap_or_default(),
            None => after.split_at(after.find(|c| !is_plain(c)).unwrap_or(after.len())),
        };
        ensure!(
            !name.is_empty() && name.chars().all(is_plain),
            "write a variable as $NAME or ${{NAME}}, and a dollar sign as %24"
        );
        let value = variable(name).with_context(|| format!("the variable {name} is not set"))?;
        if url.contains("://") && (rest.contains('@') || url.ends_with("password=")) {
            url.extend(utf8_percent_encode(&value, NON_ALPHANUMERIC));
        } else {
            url += &value;
        }
    }
    Ok(url + rest)
}
