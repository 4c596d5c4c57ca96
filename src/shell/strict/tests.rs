//! Runs strict scripts in real shells.

use std::process::Command;

use crate::exec::Launcher;

/// A script, its exit status and its output. `bad` prints a line and exits with 3.
const SCRIPTS: &[(&str, i32, &str)] = &[
    ("bad | tee log", 3, "bad\n"),
    ("echo a | bad | cat", 3, "bad\n"),
    ("echo a | cat | bad", 3, "bad\n"),
    ("no-such-program | cat", 127, ""),
    ("bad | cat || exit 4", 4, "bad\n"),
    ("bad | cat && echo no", 3, "bad\n"),
    ("bad \\\n   | cat |\\\n    cat # note\necho no", 3, "bad\n"),
    ("bad | # é\n cat", 3, "bad\n"),
    ("2>&1 bad | >log cat", 3, ""),
    ("sh -c 'seq 100000; exit 3' | head -n 1", 3, "1\n"),
    ("{ bad | cat; echo no; } | cat", 3, "bad\n"),
    ("if ! bad | tee log; then exit 4; fi", 4, "bad\n"),
    ("set -eu; bad | cat; echo no", 3, "bad\n"),
    ("bad; echo no", 3, "bad\n"),
    ("bad; echo $?", 3, "bad\n"),
    ("bad && echo no\necho no", 3, "bad\n"),
    ("! echo é\necho no", 1, "é\n"),
    ("(bad; echo no) && echo no", 3, "bad\n"),
    ("{ bad; echo no; } || exit 1", 3, "bad\n"),
    ("a=$(bad)\necho no", 3, ""),
    ("for a in 1 2; do [ $a = 2 ] || bad; done", 3, "bad\n"),
    ("if true; then bad; fi; echo no", 3, "bad\n"),
    ("case in in a|b) ;; (in) bad; echo no;; esac", 3, "bad\n"),
    ("f() { bad; echo no; }\nf && echo no", 3, "bad\n"),
    ("for a in 1 2; do bad && break; done; echo no", 3, "bad\nbad\n"),
    ("bad <<EOF\nx\nEOF\necho no", 3, "bad\n"),
    ("bad & true &\nwait\necho no", 3, "bad\n"),
    ("trap 'echo clean' EXIT; bad; echo no", 3, "bad\nclean\n"),
    ("! bad | grep -q bad", 1, ""),
    ("yes | head -n 1", 0, "y\n"),
    ("yes | cat | grep -q y; echo ok", 0, "ok\n"),
    ("seq 100000 | grep -q 1", 0, ""),
    ("sh -c 'trap \"\" PIPE; seq 100000' | head -n 1", 0, "1\n"),
    ("while :; do echo a; sleep 0.01; done | head -n 1", 0, "a\n"),
    ("bad | cat || true\nbad || :\necho ok", 0, "bad\nbad\nok\n"),
    ("(bad; echo ok) || true", 0, "bad\nok\n"),
    ("f() { bad; echo no; }; f || echo ok", 0, "bad\nok\n"),
    ("! bad\necho ok", 0, "bad\nok\n"),
    ("bad && exit 1\nbad && { echo no; exit 1; }\necho ok", 0, "bad\nbad\nok\n"),
    ("bad; status=$?; echo $status", 0, "bad\n3\n"),
    ("set +e\nbad\necho ok", 0, "bad\nok\n"),
    ("if bad; then echo no; elif bad; then :; else echo ok; fi; echo ok", 0, "bad\nbad\nok\nok\n"),
    ("for a in 1 2; do [ $a = 1 ] && continue; echo $a; done | cat", 0, "2\n"),
    ("seq 2 | while read a; do echo $a; done > log; cat log", 0, "1\n2\n"),
    ("cat <<'A' | cat - /dev/fd/3 3<<-B\na | b; c\nA\n\td\n\tB\necho ok", 0, "a | b; c\nd\nok\n"),
    ("while read a; do echo $a; done <<A\n$((1 << 2))\nA\necho ok", 0, "4\nok\n"),
    (
        "f()\n{\n echo \"$@\" | cat\n}\nf \"$@\"; echo $# 'a;b' \"$(echo c | cat)\"",
        0,
        "x y\n1 a;b c\n",
    ),
    (
        "case a in\n b) echo no\n ;;\n a) echo a; echo b\nesac\n{ if :; then echo c; fi }",
        0,
        "a\nb\nc\n",
    ),
    ("sleep 30 & kill $!; wait; echo ok", 0, "ok\n"),
    ("true & (true & wait); wait; echo ok", 0, "ok\n"),
    ("cd /; a=1; export a\n\n# note\nsh -c 'echo $a $PWD'", 0, "1 /\n"),
];

/// `SPINNEY_TEST_SH` names one more shell to try, such as a build of macOS's bash 3.2.
#[test]
fn a_script_fails_where_a_part_does_and_usual_idioms_keep_working() {
    let dir = tempfile::tempdir().unwrap();
    let others = std::env::var("SPINNEY_TEST_SH");
    let mut wrong = String::new();
    for shell in ["/bin/sh", "bash"].into_iter().chain(others.as_deref()) {
        for (script, status, output) in SCRIPTS {
            let script = format!("bad() {{ echo bad; return 3; }}\n{script}");
            let strict = super::strict(&script, dir.path()).expect(&script);
            let mut command = Command::new(shell);
            command.args(["-c", &strict, "sh", "x y"]).current_dir(&dir);
            let ran = Launcher::new(&mut command).capture(&[]).unwrap();
            if (ran.status.code(), &ran.stdout[..]) != (Some(*status), output.as_bytes()) {
                wrong += &format!("{shell}: {script}\n{ran:?}\n\n");
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong}");
}
