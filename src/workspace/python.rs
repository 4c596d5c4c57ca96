//! A virtualenv of a checkout's own, laid over the active Python environment when that is outside
//! the checkout. The user's packages can be imported and run, and every install goes into the layer.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Read;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use crate::exec::Launcher;
use crate::process::{Env, vars};
use crate::worktree::kept::entries;
use crate::worktree::{Worktree, paths};
use crate::{files, text};

const PYTHON: &str = "bin/python3";
/// Installers take their target from these.
const TARGET_VARS: [&str; 4] =
    ["VIRTUAL_ENV", "CONDA_PREFIX", "UV_PROJECT_ENVIRONMENT", "UV_PYTHON"];
/// Python reads path files in the order of their names, so the layer's editable installs go first.
const PATH_FILE: &str = "zzz-spinney.pth";
/// Is written last.
const FINISHED: &str = "finished";
/// These find their own installation by the interpreter that runs them.
const MANAGERS: [&str; 3] = ["conda", "conda-env", "mamba"];
/// Makes a virtualenv, and prints the line that adds this Python's packages to it. Given
/// `--system-site-packages` instead, Poetry would delete the project's install from the outer one.
const CREATE: &str = "import site, sys, venv
venv.create(sys.argv[1], symlinks=True)
folders = site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE)
print('import site', *(f'site.addsitedir({it!a})' for it in folders), sep='; ')";
const TIMEOUT: Duration = Duration::from_secs(60);

pub struct PythonLayer {
    outer: PathBuf,
    own: PathBuf,
}

/// The virtualenv or conda environment that `env` has active, if it is outside the checkouts.
pub(super) fn outside(env: &Env, checkouts: &[&Path]) -> Option<PathBuf> {
    let named = |name| env.get(name).filter(|it| !it.is_empty()).map(PathBuf::from);
    let on_path = || {
        let python = env.find_program("python3", checkouts[0])?;
        Some(python.parent()?.parent()?.to_owned()).filter(|it| it.join("pyvenv.cfg").exists())
    };
    let active = named("VIRTUAL_ENV").or_else(on_path).or_else(|| named("CONDA_PREFIX"))?;
    let is_inside = checkouts.iter().any(|it| active.starts_with(it));
    (active.is_absolute() && !is_inside && active.join(PYTHON).exists()).then_some(active)
}

impl PythonLayer {
    /// Points `env` at a layer under `records`, if `checkout` needs one. [`Self::make`] must follow.
    pub(super) fn activate(checkout: &Worktree, records: &Path, env: &mut Env) -> Result<()> {
        if let Some(outer) = outside(env, &[&checkout.path, &checkout.project.main]) {
            let key = text::fingerprint(outer.as_os_str().as_encoded_bytes());
            let own = records.join(format!("python-{key:.6}")).join(paths::name(&outer));
            for name in TARGET_VARS {
                if let Some(Ok(rest)) = env.get(name).map(|it| Path::new(it).strip_prefix(&outer)) {
                    env.set(name, PathBuf::from_iter(own.iter().chain(rest)));
                }
            }
            env.prepend("PATH", &own.join("bin"))?;
            env.set(vars::PYTHON_OUTER, outer);
            env.set(vars::PYTHON_LAYER, own);
        }
        // `uv sync` would make every checkout share that folder.
        let layer = env.get(vars::PYTHON_LAYER);
        let is_shared =
            |it: &OsStr| Some(it) != layer && !checkout.path.join(it).starts_with(&checkout.path);
        if env.get("UV_PROJECT_ENVIRONMENT").is_some_and(is_shared) {
            env.remove("UV_PROJECT_ENVIRONMENT");
        }
        Ok(())
    }

    /// The one that a session's or a check's `env` points at.
    pub(super) fn of(env: &Env) -> Option<Self> {
        let (outer, own) = (env.get(vars::PYTHON_OUTER)?, env.get(vars::PYTHON_LAYER)?);
        Some(Self { outer: outer.into(), own: own.into() })
    }

    /// Makes the layer that `env` points at, if there is one, or adds the launchers that it lacks.
    pub fn make(env: &Env) -> Result<()> {
        let Some(layer) = Self::of(env) else { return Ok(()) };
        let _turn = files::wait_for_lock(paths::parent(&layer.own), ".lock")?;
        if !layer.own.join(FINISHED).exists() {
            let outer = layer.outer.display();
            layer.create(env).with_context(|| format!("cannot make a virtualenv over {outer}"))?;
        }
        layer.add_launchers()
    }

    /// Like [`Self::make`], and takes out whatever was installed in it.
    pub(super) fn make_empty(env: &Env) -> Result<()> {
        if let Some(layer) = Self::of(env).filter(Self::has_packages) {
            fs::remove_file(layer.own.join(FINISHED))?;
        }
        Self::make(env)
    }

    pub(super) fn has_packages(&self) -> bool {
        let mut all = self.site_folder().into_iter().flat_map(|it| entries(&self.own.join(it)));
        self.own.join(FINISHED).exists() && all.any(|it| !it.ends_with(PATH_FILE))
    }

    fn site_folder(&self) -> Option<PathBuf> {
        let sites = entries(&self.own.join("lib")).filter(|it| !it.is_symlink());
        let site = sites.map(|it| it.join("site-packages")).find(|it| it.is_dir())?;
        Some(site.strip_prefix(&self.own).ok()?.into())
    }

    fn create(&self, env: &Env) -> Result<()> {
        paths::remove_all(&self.own)?;
        let mut command = std::process::Command::new(self.outer.join(PYTHON));
        command.args(["-E", "-c", CREATE]).arg(&self.own).current_dir(paths::parent(&self.own));
        let output = Launcher::new(&mut command).env(env).timeout(TIMEOUT).capture(&[])?;
        ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());

        let site = self.site_folder().context("it has no site-packages")?;
        fs::write(self.own.join(site).join(PATH_FILE), output.stdout)?;
        let is_conda = !self.outer.join("pyvenv.cfg").exists();
        // Builds look for a conda environment's libraries under `CONDA_PREFIX`.
        for folder in ["lib", "include"].into_iter().filter(|_| is_conda) {
            for entry in entries(&self.outer.join(folder)) {
                let link = self.own.join(folder).join(paths::name(&entry));
                if !paths::exists(&link) {
                    symlink(&entry, link)?;
                }
            }
        }
        files::write_durable(&self.own.join(FINISHED), "")
    }

    /// A script such as `pip` names the outer interpreter, and would install there.
    fn add_launchers(&self) -> Result<()> {
        let python = self.own.join(PYTHON);
        for script in entries(&self.outer.join("bin")) {
            let name = paths::name(&script);
            let launcher = self.own.join("bin").join(name);
            if paths::exists(&launcher) || MANAGERS.contains(&name) || !is_python_script(&script) {
                continue;
            }
            let words = [&python, &script].map(|it| it.to_string_lossy());
            let words = shlex::try_join(words.iter().map(|it| &**it))?;
            fs::write(&launcher, format!("#!/bin/sh\nexec {words} \"$@\"\n"))?;
            fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755))?;
        }
        Ok(())
    }
}

fn is_python_script(file: &Path) -> bool {
    let mut start = Vec::new();
    if !file.is_file()
        || File::open(file).and_then(|it| it.take(512).read_to_end(&mut start)).is_err()
    {
        return false;
    }
    let start = String::from_utf8_lossy(&start);
    let (first, rest) = start.split_once('\n').unwrap_or_default();
    // An interpreter with a long path is named on the second line, which is both shell and Python.
    first.starts_with("#!") && (first.contains("python") || rest.starts_with("'''exec'"))
}
