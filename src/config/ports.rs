//! How values under `[env]` name a session's ports: `{port}`, `{port+1}` and so on.

use crate::text;

/// How many ports in a row each session and each check has.
pub const COUNT: u16 = 10;

/// Each placeholder's name with its port.
pub fn values(first: u16) -> Vec<(String, String)> {
    let name = |at| if at == 0 { "port".to_owned() } else { format!("port+{at}") };
    (0..COUNT).map(|at| (name(at), first.saturating_add(at).to_string())).collect()
}

pub fn are_named_in(value: &str) -> bool {
    value.contains("{port}") || value.contains("{port+")
}

/// The first thing in `value` that is meant as one of the ports, and is none.
pub(super) fn misspelt_in(value: &str) -> Option<&str> {
    let is_valid = |found: &str| values(0).iter().any(|(name, _)| found == format!("{{{name}}}"));
    let meant = text::regex(r"\$?\{port *[+-] *\d+\}");
    // `${port+1}` is the shell's.
    let mut found = meant.find_iter(value).map(|it| it.as_str()).filter(|it| !it.starts_with('$'));
    found.find(|it| !is_valid(it))
}
