//! Patterns for paths, as settings write them.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// As in gitignore: one without a slash matches at any depth, a folder stands for all
/// that is in it, and `*` stops at a slash.
pub fn globs(patterns: &[impl AsRef<str>]) -> Result<GlobSet, globset::Error> {
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let pattern = pattern.as_ref().trim_end_matches('/');
        let depth = if pattern.contains('/') { "" } else { "**/" };
        let pattern = pattern.trim_start_matches("./").trim_start_matches('/');
        for below in ["", "/**"] {
            set.add(
                GlobBuilder::new(&format!("{depth}{pattern}{below}"))
                    .literal_separator(true)
                    .empty_alternates(true)
                    .build()?,
            );
        }
    }
    set.build()
}
