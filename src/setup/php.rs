//! Composer.

use anyhow::Result;

use super::checkout::Checkout;
use super::draft::Part;
use super::scripts::Scripts;

pub fn read(checkout: &Checkout, part: &mut Part) -> Result<()> {
    let manifest = checkout.json("composer.json")?;
    let scripts = Scripts::of(&manifest);
    let requires = |package: &str| {
        ["require", "require-dev"].iter().any(|key| !manifest[key][package].is_null())
    };
    part.tool = "composer";
    part.setup = Some("composer install --no-interaction".into());
    part.output.push("vendor/");
    part.output.extend((manifest["config"]["lock"] != false).then_some("composer.lock"));
    if let Some(script) = scripts.pick(&["lint", "lint:check", "test:lint"], part) {
        part.check("lint", format!("composer run-script {script}"));
    }
    let analysis = checkout.first_of(&["phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"]);
    if analysis.is_some() && (requires("phpstan/phpstan") || requires("larastan/larastan")) {
        part.check("types", "vendor/bin/phpstan analyse --no-progress");
    }
    let has_suite = checkout.first_of(&["phpunit.xml", "phpunit.xml.dist", "phpunit.dist.xml"]);
    if scripts.pick(&["test"], part).is_some() {
        part.test("composer test", "composer test");
    } else if requires("pestphp/pest") {
        part.test("vendor/bin/pest", "pest");
    } else if requires("phpunit/phpunit") {
        let folder = if has_suite.is_some() { "" } else { " tests" };
        part.test(format!("vendor/bin/phpunit{folder}"), "phpunit");
    }
    if requires("phpunit/phpunit") && !requires("pestphp/pest") {
        part.output.extend(phpunit_cache(checkout)?);
    }
    part.serve = checkout.has("artisan").then(|| "php artisan serve --port=$SPINNEY_PORT".into());
    Ok(())
}

/// Where PHPUnit remembers its last results, unless its settings name a place of their own.
fn phpunit_cache(checkout: &Checkout) -> Result<Option<&'static str>> {
    let sets = |regex| checkout.mentions("phpunit*", regex);
    if sets(r#"cacheDirectory="\.phpunit\.cache"#)? {
        return Ok(Some(".phpunit.cache/"));
    }
    Ok((!sets(r#"cacheDirectory=|cacheResultFile=|cacheResult="false""#)?)
        .then_some(".phpunit.result.cache"))
}
