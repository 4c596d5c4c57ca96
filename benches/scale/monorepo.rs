//! Generates a Java monorepo: deep folders of small files, one very wide folder, a long history
//! with tags, and issues.

use std::fmt::Write;
use std::fs::File;
use std::ops::Range;

use crate::support::{Sandbox, run, write};

pub const ISSUES: usize = 2_000;
const FILES_PER_COMMIT: usize = 50;
const COMMITS_PER_TAG: usize = 10;

pub fn start(sandbox: &Sandbox, files: usize) {
    sandbox.git(&["init", "-q", "-b", "main"]);
    sandbox.git(&["commit", "-q", "--allow-empty", "-m", "First commit"]);
    add_files(sandbox, 0..files);
    write(&sandbox.repo.join(".git/info/exclude"), ".spinney/\n");
    for n in 1..=ISSUES {
        let area = ["billing", "search", "exports", "login", "shipping"][n % 5];
        let steps = "- Open the page, change the filter and press the button twice.\n";
        let issue = format!(
            "---\nlabels: [{area}, bug]\n---\n# Mend case {n} of {area}\n\n{}",
            steps.repeat(5 + n % 40)
        );
        write(&sandbox.repo.join(format!(".spinney/issues/{n}.md")), issue);
    }
}

/// Commits the files with these numbers on `main`, and checks them out.
pub fn add_files(sandbox: &Sandbox, numbers: Range<usize>) {
    let mut stream = "reset refs/heads/grown\nfrom refs/heads/main\n".to_owned();
    let data = |text: String| format!("data {}\n{text}", text.len());
    for first in numbers.clone().step_by(FILES_PER_COMMIT) {
        let committer = format!("Bench <bench@example.com> {} +0000", 1_600_000_000 + first);
        let message = data(format!("Add part {first}\n"));
        write!(stream, "commit refs/heads/grown\ncommitter {committer}\n{message}").unwrap();
        for n in first..numbers.end.min(first + FILES_PER_COMMIT) {
            write!(stream, "M 100644 inline {}\n{}", path(n), data(class(n))).unwrap();
        }
        if (first / FILES_PER_COMMIT).is_multiple_of(COMMITS_PER_TAG) {
            writeln!(stream, "reset refs/tags/v{first}\nfrom refs/heads/grown").unwrap();
        }
    }
    let file = sandbox.home.join("history");
    write(&file, stream);
    run(sandbox.command("git").args(["fast-import", "--quiet"]).stdin(File::open(file).unwrap()));
    sandbox.git(&["merge", "-q", "--ff-only", "grown"]);
    sandbox.git(&["branch", "-q", "-d", "grown"]);
}

fn path(n: usize) -> String {
    if n.is_multiple_of(20) {
        return format!("übersetzungen/text-{n}.properties");
    }
    let (service, package) = (n / 700, n / 14);
    format!("services/s{service}/src/main/java/com/example/shop/p{package}/Part{n}.java")
}

fn class(n: usize) -> String {
    let field = |at: usize| format!("    private int field{at} = {};\n", at * n % 977);
    format!("class Part{n} {{\n{}}}\n", (0..3 + n % 12).map(field).collect::<String>())
}
