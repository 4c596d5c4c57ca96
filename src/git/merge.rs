//! Merges in git's objects alone: no file, index or ref changes.

use anyhow::{Result, bail};

use super::{CommitId, Git, TreeId};

impl Git {
    /// The merge of `sides` and the files that conflict in it. Git finds the `base` unless it is given.
    pub fn merge_tree(
        self,
        sides: [&CommitId; 2],
        base: Option<&CommitId>,
    ) -> Result<(TreeId, Vec<String>)> {
        let merge = ["merge-tree", "--write-tree", "-z", "--name-only", "--no-messages"];
        let base = base.map(|commit| format!("--merge-base={commit}"));
        let output = self.args(merge).args(base).args(sides).output()?;
        let answer = String::from_utf8_lossy(&output.stdout);
        let mut records = answer.split('\0').filter(|record| !record.is_empty());
        // Git also exits 1 for a commit that it lacks, and then names no tree.
        let (Some(0 | 1), Some(tree)) = (output.status.code(), records.next()) else {
            bail!("git merge-tree failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        };
        let mut conflicts: Vec<_> = records.map(String::from).collect();
        if conflicts.is_empty() && !output.status.success() {
            // Some conflicts, such as a folder that was renamed two ways, belong to no file.
            conflicts.push(".".into());
        }
        Ok((TreeId::new(tree), conflicts))
    }
}
