//! Runs a program whose stdout is an answer, which is kept apart from its stderr and bounded.
//!
//! Unlike `Launcher::capture`, it has a supervisor, so it can hold locks and leaves no process
//! behind even if its caller dies. That suits the user's programs; spinney's own tools need none of it.

use std::ffi::OsString;
use std::path::Path;

use anyhow::Result;

use super::Script;
use crate::files;
use crate::process::Env;

const REDIRECT: &str = r#"dir=$1 limit=$2 logged=$3; shift 3
{ "$@" < "$dir/input.md"; echo $? > "$dir/status"; } | head -c "$limit" > "$dir/output"
"$logged" "$dir/output"
exit "$(cat "$dir/status" || echo 1)""#;

/// In `dir`, the program reads `input.md` and leaves `output` and `log`.
pub struct Captured<'a> {
    pub dir: &'a Path,
    pub longest_output: u64,
    /// Whether the log ends with the output.
    pub logs_output: bool,
}

impl Captured<'_> {
    /// Runs `words` in `folder`, without locks or a time-out.
    pub fn script(&self, words: &[String], input: &str, folder: &Path, env: Env) -> Result<Script> {
        files::write_atomic(&self.dir.join("input.md"), input)?;
        let limit = (self.longest_output + 1).to_string();
        let logged = if self.logs_output { "cat" } else { ":" };
        let mut args: Vec<OsString> = vec![self.dir.into(), limit.into(), logged.into()];
        args.extend(words.iter().map(Into::into));
        Ok(Script {
            command: REDIRECT.into(),
            is_strict: false,
            args,
            dir: folder.into(),
            env,
            locks: Vec::new(),
            timeout: None,
            log: self.dir.join("log"),
            view: None,
        })
    }

    pub fn is_over_limit(&self) -> bool {
        self.dir.join("output").metadata().is_ok_and(|file| file.len() > self.longest_output)
    }

    pub fn output(&self) -> Result<String> {
        Ok(files::read_text(&self.dir.join("output"), self.longest_output)?.unwrap_or_default())
    }
}
