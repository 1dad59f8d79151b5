//! What a job sees of the machine, as bubblewrap's arguments.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::{Access, Bind, CONFIG_DIRECTORY, find_program};
use crate::{Config, Isolation};

const SYSTEM: [&str; 9] = ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/sys"];
/// bubblewrap takes 9,000 arguments, and each mount makes the next one slower.
const MAX_TEMPORARY_DIRECTORIES: usize = 200;

/// Found by hand, because it starts with an empty environment.
pub fn program() -> Result<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    find_program("bwrap", &path).context("bwrap is not on PATH; install the package bubblewrap")
}

#[derive(Default)]
struct Arguments {
    words: Vec<OsString>,
    shown: Vec<PathBuf>,
}

pub fn arguments(config: &Config, drivers: &[PathBuf], binds: &[Bind]) -> Result<Vec<OsString>> {
    let mut arguments = Arguments::default();
    // Without --cap-drop, a job that is root in its namespace could remount the toolchain cache writable.
    let isolation =
        "--unshare-user --unshare-pid --unshare-ipc --as-pid-1 --cap-drop ALL --new-session --die-with-parent";
    arguments.words.extend(isolation.split(' ').map(OsString::from));
    arguments.add("--proc", &[Path::new("/proc")]);

    let own_code = config.isolation == Isolation::OwnCode;
    if own_code {
        // The user's own devices too, or a local run could not test on their GPU.
        arguments.add("--dev-bind", &[Path::new("/dev"); 2]);
        let is_ours = |path: &PathBuf| {
            ["/proc", "/dev"].iter().any(|ours| path == Path::new(ours))
                || binds.iter().any(|bind| bind.access != Access::Link && bind.inside.starts_with(path))
        };
        children("/")?
            .into_iter()
            .chain(children("/opt")?)
            .filter(|path| !is_ours(path))
            .for_each(|path| arguments.show(&path));
    } else {
        arguments.add("--dev", &[Path::new("/dev")]);
        SYSTEM.iter().for_each(|path| arguments.show(Path::new(path)));
        // With systemd it is a link into /run.
        if let Some(resolver) = fs::canonicalize("/etc/resolv.conf").ok().filter(|target| !target.starts_with("/etc")) {
            arguments.show(&resolver);
        }
    }
    for bind in binds {
        match &bind.access {
            Access::ReadOnly => arguments.add("--ro-bind", &[&bind.source, &bind.inside]),
            Access::Writable => arguments.add("--bind", &[&bind.source, &bind.inside]),
            Access::Link => arguments.add("--symlink", &[&bind.source, &bind.inside]),
            Access::Layered { writes, scratch } => {
                arguments.add("--overlay-src", &[&bind.source]);
                arguments.add("--overlay", &[writes, scratch, &bind.inside]);
            }
        }
    }
    if own_code {
        temporary_directories()?.iter().for_each(|path| arguments.show(path));
    }
    drivers.iter().for_each(|path| arguments.add("--ro-bind", &[path, path]));
    for mount in &config.mounts {
        arguments.add(if mount.writable { "--bind" } else { "--ro-bind" }, &[&mount.path, &mount.path]);
        arguments.shown.push(mount.path.clone());
    }
    for device in &config.devices {
        arguments.add("--dev-bind", &[device, device]);
    }
    config.hide.iter().map(PathBuf::as_path).chain([Path::new(CONFIG_DIRECTORY)]).for_each(|path| arguments.hide(path));
    arguments.add("--remount-ro", &[Path::new("/")]);
    Ok(arguments.words)
}

/// Whether a link can be put at `path` when a sandbox starts: nothing that the job is shown is in the way.
pub fn is_vacant(config: &Config, binds: &[Bind], path: &Path) -> bool {
    let system = SYSTEM.iter().chain(&["/proc", "/dev", "/run"]).map(PathBuf::from);
    let configured = config
        .mounts
        .iter()
        .map(|mount| &mount.path)
        .chain(&config.devices)
        .chain(binds.iter().map(|bind| &bind.inside));
    let mut taken: Vec<_> = system.chain(configured.cloned()).collect();
    if config.isolation == Isolation::OwnCode {
        taken.extend(["/", "/opt"].into_iter().flat_map(children).flatten().filter(|child| child != Path::new("/opt")));
    }
    config.isolation != Isolation::None && !taken.iter().any(|other| other.starts_with(path) || path.starts_with(other))
}

impl Arguments {
    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.words.push(option.into());
        self.words.extend(paths.iter().map(OsString::from));
    }

    /// Read-only, and only if it is there.
    fn show(&mut self, path: &Path) {
        match fs::read_link(path) {
            Ok(target) => self.add("--symlink", &[&target, path]),
            Err(_) => {
                self.add("--ro-bind-try", &[path, path]);
                self.shown.push(path.to_owned());
            }
        }
    }

    fn hide(&mut self, path: &Path) {
        let Ok(path) = path.canonicalize() else { return };
        // The job's own view of a hidden directory is empty already, unless it lies inside something shown.
        let mut inside_shown =
            self.shown.iter().filter_map(|shown| Some(shown.join(path.strip_prefix(shown.canonicalize().ok()?).ok()?)));
        let Some(inside) = inside_shown.next() else { return };
        if path.is_dir() {
            self.add("--tmpfs", &[&inside]);
        } else {
            self.add("--ro-bind", &[Path::new("/dev/null"), &inside]);
        }
    }
}

fn children(directory: &str) -> Result<Vec<PathBuf>> {
    match fs::read_dir(directory) {
        Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
        entries => Ok(entries
            .with_context(|| format!("cannot list {directory}"))?
            .flatten()
            .map(|entry| entry.path())
            .collect()),
    }
}

/// The job has a /tmp of its own, but the user's PATH and scripts may lead into their directories in the host's.
fn temporary_directories() -> Result<Vec<PathBuf>> {
    let user = rustix::process::geteuid().as_raw();
    let with_age = |path: PathBuf| {
        let metadata = path.symlink_metadata().ok().filter(|metadata| metadata.is_dir() && metadata.uid() == user)?;
        Some((std::cmp::Reverse(metadata.mtime()), path))
    };
    let mut newest_first: Vec<_> = children("/tmp")?.into_iter().filter_map(with_age).collect();
    newest_first.sort();
    Ok(newest_first.into_iter().take(MAX_TEMPORARY_DIRECTORIES).map(|(_, path)| path).collect())
}
