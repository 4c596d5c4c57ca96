//! Whatever in a clone names the main checkout comes to name the worktree.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::assert_contains;
use spinney::worktree::deps::rename::relocate_env;

const SITE: &str = ".venv/lib/python3.13/site-packages";

fn with_virtualenv() -> Repo {
    let repo = ignoring(".venv\nnode_modules\nvendor\n.env\n");
    repo.write(".venv/pyvenv.cfg", "");
    repo
}

#[test]
fn a_virtualenv_that_was_made_in_another_checkout_is_left_out() {
    let repo = with_virtualenv();
    let before = repo.root.join("old shop");
    fs::create_dir(&before).unwrap();
    let forms = ["VIRTUAL_ENV=\"@\"", "VIRTUAL_ENV='@'", "    export VIRTUAL_ENV='@'"];
    for (id, form) in (1..).zip(forms) {
        let line = form.replace('@', before.join(".venv").to_str().unwrap());
        repo.write(".venv/bin/activate", &format!("unset VIRTUAL_ENV\n{line}\n"));
        let worktree = planned(&repo, id);
        let notes = prepare(&worktree, &Default::default());
        assert_contains(&notes, &format!("Left out .venv: it was made in {}", before.display()));
        assert!(!worktree.path.join(".venv").exists());
    }
    fs::remove_dir(&before).unwrap();
    let worktree = planned(&repo, 4);
    assert_contains(&prepare(&worktree, &Default::default()), "which is not there");
    assert!(worktree.path.join(".venv/pyvenv.cfg").exists());
}

#[test]
fn files_that_name_the_main_checkout_are_rewritten() {
    let repo = with_virtualenv();
    symlink(&repo.main, repo.root.join("alias")).unwrap();
    let files = [
        (".venv/bin/activate".to_owned(), "VIRTUAL_ENV='@/.venv'\n"),
        (format!("{SITE}/shop.pth"), "@/src\r\n@"),
        (format!("{SITE}/__editable___shop_finder.py"), "MAPPING = {'shop': '@/shop'}"),
        ("node_modules/.bin/tool".into(), "export NODE_PATH=\"@/a:@/b:$NODE_PATH\""),
        ("vendor/composer/autoload_psr4.php".into(), "array('@/src')"),
        (".env".into(), "DB=file://@/dev.db"),
    ];
    let others = format!("\n{0}-old/a /srv{0}/a $base . '{0}/a'", repo.main.display());
    let text = |template: &str, at: &Path| template.replace('@', at.to_str().unwrap()) + &others;
    for (id, spelling) in [(1, repo.main.clone()), (2, repo.root.join("alias"))] {
        files.iter().for_each(|(path, template)| repo.write(path, &text(template, &spelling)));
        let worktree = planned(&repo, id);
        prepare(&worktree, &Default::default());
        for (path, template) in &files {
            assert_eq!(read(&worktree, path), text(template, &worktree.path));
            assert_eq!(repo.read(path), text(template, &spelling));
        }
    }
}

#[test]
fn links_lead_into_the_worktree_or_where_they_did() {
    let repo = with_virtualenv();
    repo.write("node_modules/a", "");
    let readme = repo.main.join("README.md");
    let links = [("absolute", &*readme), ("around", "../../shop/README.md".as_ref())];
    let links = [&links[..], &[("near", "../README.md".as_ref()), ("out", "../../home".as_ref())]];
    for (name, target) in links.concat() {
        symlink(target, repo.main.join("node_modules").join(name)).unwrap();
    }
    let (worktree, _) = new_session(&repo);
    let end = |name| worktree.path.join("node_modules").join(name).canonicalize().unwrap();
    for name in ["absolute", "around", "near"] {
        assert_eq!(end(name), worktree.path.join("README.md"));
    }
    assert_eq!(end("out"), repo.root.join("home"));
}

#[test]
fn an_installed_copy_of_local_code_is_reported() {
    let repo = with_virtualenv();
    let origin = format!(r#"{{"url": "file://{}", "dir_info": {{}}}}"#, repo.main.display());
    repo.write(&format!("{SITE}/shop-1.0.dist-info/direct_url.json"), &origin);
    let (_, notes) = new_session(&repo);
    assert_contains(&notes, "shop in .venv is a copy of the main checkout's code");
}

#[test]
fn a_dependency_folder_shared_by_link_is_left_out() {
    let repo = ignoring(".venv\n");
    write(&repo.root.join("envs/shop/pyvenv.cfg"), "");
    symlink(repo.root.join("envs/shop"), repo.main.join(".venv")).unwrap();
    let (worktree, notes) = new_session(&repo);
    assert_contains(&notes, "Left out .venv: it links to a folder outside");
    assert!(!worktree.path.join(".venv").exists());
}

#[test]
fn an_activated_virtualenv_becomes_the_worktrees() {
    let repo = Repo::new();
    let worktree = planned(&repo, 1);
    let path = |checkout: &Path| format!("{}/.venv/bin:/usr/bin", checkout.display());
    let mut env = Env::default();
    env.set("PATH", path(&repo.main));
    relocate_env(&worktree, &mut env);
    assert_eq!(env.get("PATH").unwrap(), &*path(&worktree.path));
}
