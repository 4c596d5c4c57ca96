//! Cargo, Go and Bundler, whose commands are the same in every project.

use anyhow::Result;

use super::checkout::Checkout;
use super::draft::Part;

pub fn cargo(checkout: &Checkout, part: &mut Part) -> Result<()> {
    let manifest = checkout.toml("Cargo.toml")?;
    part.tool = "cargo";
    part.output = vec!["target/", "Cargo.lock"];
    let workspace = if manifest["workspace"].is_null() { "" } else { " --workspace" };
    let locked = if checkout.tracks("Cargo.lock") { " --locked" } else { "" };
    if checkout.first_of(&["rustfmt.toml", ".rustfmt.toml"]).is_some() {
        part.check("format", "cargo fmt --all --check");
    }
    // A run without tests fails its gate.
    if checkout.mentions("*.rs", r"#\[([a-z_]+::)?(rs)?test[](]")? {
        part.test(format!("cargo test{workspace}{locked}"), "cargo test");
    } else {
        part.check("build", format!("cargo check{workspace}{locked}"));
    }
    Ok(())
}

pub fn go(checkout: &Checkout, part: &mut Part) -> Result<()> {
    part.tool = "go";
    part.check("lint", "go vet ./...");
    if checkout.paths().any(|path| path.ends_with("_test.go")) {
        part.test("go test ./...", "go test");
    }
    Ok(())
}

pub fn ruby(checkout: &Checkout, part: &mut Part) -> Result<()> {
    let bundles = |gem| -> Result<bool> {
        Ok(checkout.mentions("Gemfile*", gem)? || checkout.mentions("*.gemspec", gem)?)
    };
    let has_tests =
        |folder| checkout.paths().any(|it| it.starts_with(folder) && it.ends_with(".rb"));
    let is_rails = checkout.has("bin/rails");
    part.tool = "bundle";
    part.setup = Some("bundle install".into());
    part.output.push("Gemfile.lock");
    part.uses_database =
        checkout.mentions("config/database.yml", "adapter: *(postg|mysql|trilogy)")?;
    if checkout.has(".rubocop.yml") && bundles("rubocop")? {
        part.check("lint", "bundle exec rubocop");
    }
    let has_schema = is_rails && checkout.first_of(&["db/schema.rb", "db/structure.sql"]).is_some();
    let prepare = if has_schema { "bin/rails db:test:prepare && " } else { "" };
    if has_tests("spec/") && bundles("rspec")? {
        part.test(format!("{prepare}bundle exec rspec"), "rspec");
    } else if has_tests("test/") && is_rails {
        part.test(format!("{prepare}bin/rails test"), "rails test");
    } else if checkout.mentions("Rakefile", "TestTask|task[ (]+:?test")? {
        part.test("bundle exec rake test", "rake test");
    }
    part.serve = is_rails.then(|| "bin/rails server --port $SPINNEY_PORT".into());
    Ok(())
}
