//! What a job asks of its container, held against what the worker's config allows. Each option is passed on as one
//! word, `--name=value`, so the engine can't read it in another way than this has.

use std::path::{Path, PathBuf};

use lockstep_workflow::Container;
use path_clean::PathClean;

use crate::job::Variables;
use crate::sandbox::CONFIG_DIRECTORY;
use crate::{Config, Isolation};

const SHORT: [(char, &str); 8] = [
    ('u', "user"),
    ('v', "volume"),
    ('e', "env"),
    ('w', "workdir"),
    ('m', "memory"),
    ('h', "hostname"),
    ('p', "publish"),
    ('c', "cpu-shares"),
];
/// They give a job nothing that it doesn't have.
const HARMLESS: [&str; 7] = ["cpus", "cpu-shares", "memory", "shm-size", "hostname", "workdir", "pids-limit"];
/// Where Lockstep's own mounts are.
const RESERVED: [&str; 4] = ["/__w", "/.lockstep", "/opt/toolchains", "/opt/persistent"];

#[derive(Debug, Default)]
pub struct Options {
    pub words: Vec<String>,
    pub user: Option<String>,
    pub variables: Variables,
}

impl Options {
    pub fn check(wanted: &Container, config: &Config) -> Result<Self, String> {
        let mut options = Self::default();
        for mount in &config.mounts {
            options.mount(config, &mount.path, &mount.path, mount.writable);
        }
        options.words.extend(config.devices.iter().map(|device| format!("--device={}", device.display())));
        let volumes = wanted.volumes.iter().map(|volume| ("volume".to_owned(), Some(volume.clone())));
        for (name, value) in split(&wanted.options)?.into_iter().chain(volumes) {
            let word = value.as_ref().map_or_else(|| format!("--{name}"), |value| format!("--{name}={value}"));
            let is_listed =
                !word.contains("..") && config.containers.options.iter().any(|it| it.compile_matcher().is_match(&word));
            match (name.as_str(), value) {
                ("user", user @ Some(_)) => options.user = user,
                // With no value, the engine would take the worker's.
                ("env", Some(pair)) => {
                    options.variables.extend(pair.split_once('=').map(|(name, it)| (name.into(), it.into())))
                }
                ("network" | "net", Some(network)) if network == "host" => {}
                ("device", Some(device))
                    if config.devices.iter().any(|own| Path::new(&device).clean().starts_with(own)) => {}
                _ if is_listed || HARMLESS.contains(&name.as_str()) || config.isolation == Isolation::OwnCode => {
                    options.words.push(word);
                }
                ("volume", Some(volume)) => options.volume(config, &volume)?,
                (other, _) => {
                    let key = if other == "device" { "devices" } else { "containers.options" };
                    return Err(format!("the worker {} does not allow {word:?}; add it to its `{key}`", config.name));
                }
            }
        }
        Ok(options)
    }

    fn volume(&mut self, config: &Config, volume: &str) -> Result<(), String> {
        let refusal = || {
            format!("the worker {} does not allow the volume {volume:?}; add its source to its `mounts`", config.name)
        };
        let (source, inside, mode) = match volume.split(':').collect::<Vec<_>>()[..] {
            [inside] => (None, inside, "rw"),
            [source, inside] => (Some(source), inside, "rw"),
            [source, inside, mode @ ("ro" | "rw")] => (Some(source), inside, mode),
            _ => return Err(format!("the volume {volume:?} is not source:destination, with :ro or :rw at most")),
        };
        let inside = Path::new(inside).clean();
        if !inside.is_absolute()
            || RESERVED.iter().any(|own| inside.starts_with(own) || Path::new(own).starts_with(&inside))
        {
            return Err(format!(
                "the volume {volume:?} needs an absolute destination clear of {}",
                RESERVED.join(", ")
            ));
        }
        let Some(source) = source else {
            self.words.push(format!("--volume={}", inside.display()));
            return Ok(());
        };
        // A name is a volume that all jobs would share.
        let real = Some(Path::new(source))
            .filter(|it| it.is_absolute())
            .and_then(|it| it.canonicalize().ok())
            .ok_or_else(refusal)?;
        let mounts = config.mounts.iter().map(|mount| (&mount.path, mount.writable));
        let granted = mounts.chain(config.devices.iter().map(|device| (device, false)));
        // Inside a writable mount, a job could put a link in its way between this look and the engine's.
        let covers = |(path, writable): &(&PathBuf, bool)| {
            path.canonicalize().is_ok_and(|path| if *writable { real == path } else { real.starts_with(path) })
        };
        let (_, writable) = granted.filter(covers).max_by_key(|(_, writable)| *writable).ok_or_else(refusal)?;
        if hidden(config).any(|path| real.starts_with(path)) {
            return Err(refusal());
        }
        if !config.mounts.iter().any(|mount| mount.path == inside && mount.path == Path::new(source)) {
            self.mount(config, &real, &inside, writable && mode == "rw");
        }
        Ok(())
    }

    fn mount(&mut self, config: &Config, source: &Path, inside: &Path, writable: bool) {
        self.words.push(format!(
            "--volume={}:{}:{}",
            source.display(),
            inside.display(),
            if writable { "rw" } else { "ro" }
        ));
        let real = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        for path in hidden(config) {
            let Ok(below) = path.strip_prefix(&real) else { continue };
            let place = inside.join(below);
            self.words.push(match path.is_dir() {
                // Podman would fill it with what it covers.
                true if config.containers.is_podman() => format!("--tmpfs={}:notmpcopyup", place.display()),
                true => format!("--tmpfs={}", place.display()),
                false => format!("--volume=/dev/null:{}:ro", place.display()),
            });
        }
    }
}

fn hidden(config: &Config) -> impl Iterator<Item = PathBuf> {
    config
        .hide
        .iter()
        .map(PathBuf::as_path)
        .chain([Path::new(CONFIG_DIRECTORY)])
        .filter_map(|path| path.canonicalize().ok())
}

/// Each option's long name and value. A word that doesn't start with a dash is the value of the option before it.
fn split(text: &str) -> Result<Vec<(String, Option<String>)>, String> {
    let words = shlex::split(text).ok_or("its `options` have a quote that never ends")?;
    let mut options: Vec<(String, Option<String>)> = Vec::new();
    for word in words {
        let short = |rest: &str| {
            let (letter, name) = SHORT.iter().find(|(letter, _)| rest.starts_with(*letter))?;
            let value = rest[letter.len_utf8()..].trim_start_matches('=');
            Some(((*name).to_owned(), Some(value.to_owned()).filter(|value| !value.is_empty())))
        };
        match (word.strip_prefix("--"), word.strip_prefix('-'), options.last_mut()) {
            (Some(long), ..) if !long.is_empty() => {
                options.push(
                    long.split_once('=').map_or((long.into(), None), |(name, it)| (name.into(), Some(it.into()))),
                );
            }
            (_, Some(rest), _) => {
                options.push(short(rest).ok_or_else(|| format!("the option {word:?} is unknown; use its long name"))?)
            }
            (.., Some((_, value @ None))) => *value = Some(word),
            _ => return Err(format!("{word:?} in its `options` follows no option")),
        }
    }
    match options.iter().find(|(name, value)| value.is_none() && HARMLESS.contains(&name.as_str())) {
        Some((name, _)) => Err(format!("the option --{name} has no value")),
        None => Ok(options),
    }
}
