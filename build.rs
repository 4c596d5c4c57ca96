//! Links the program at a fixed address on Linux with glibc. Otherwise the loader would patch
//! 38,000 pointers at every start, which shims, locks and hooks pay for again and again.

use std::env::var;

fn main() {
    // The compiler follows the files that `built_in` embeds, but would miss a new one.
    for path in ["build.rs", "agents", "themes"] {
        println!("cargo::rerun-if-changed={path}");
    }
    let has = |setting: &str, value: &str| {
        let values = var(format!("CARGO_CFG_TARGET_{setting}")).unwrap_or_default();
        values.split(',').any(|it| it == value)
    };
    // A static link has start-up code of its own for each kind of address.
    if has("OS", "linux") && has("ENV", "gnu") && !has("FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
    }
}
