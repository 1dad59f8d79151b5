//! Reads settings from a TOML file, with `LOCKSTEP_*` variables over it.

mod faults;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use config::{Config, Environment, File, FileFormat};
use lockstep_protocol::WrongSetting;
use serde::de::DeserializeOwned;
use serde_aux::serde_introspection::serde_introspect;

const PREFIX: &str = "LOCKSTEP";

#[derive(clap::Args)]
pub struct Source {
    /// A TOML file. LOCKSTEP_KEY overrides its `key`, and LOCKSTEP_TABLE__KEY one in a table
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
}

impl Source {
    pub fn load<T: DeserializeOwned>(&self) -> Result<T> {
        // A file's unknown key is an error. Not so a variable's: it may be for the other command, or from Kubernetes.
        let is_ours = |name: &str| {
            let key = name.strip_prefix(PREFIX).and_then(|rest| rest.strip_prefix('_')?.split("__").next());
            key.is_some_and(|key| serde_introspect::<T>().iter().any(|field| field.eq_ignore_ascii_case(key)))
        };
        let variables =
            std::env::vars_os().filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let ours = variables.filter(|(name, _)| is_ours(name)).collect();
        let overrides = Environment::with_prefix(PREFIX).prefix_separator("_").separator("__").source(Some(ours));
        let from_file = self.config.as_deref().map(parse).transpose()?.unwrap_or_default();
        let settings =
            Config::builder().add_source(from_file).add_source(overrides).build().and_then(Config::try_deserialize);
        let settings = settings.map_err(|error| self.locate(faults::describe(error)));
        match self.config {
            Some(_) => settings,
            None => settings.context(format!("give a settings file with --config, or set {PREFIX}_* variables")),
        }
    }

    /// If the error is about a setting, adds the variable or the line that it came from.
    pub fn locate(&self, error: anyhow::Error) -> anyhow::Error {
        let Some(WrongSetting { key, .. }) = error.downcast_ref() else { return error };
        let variable = format!("{PREFIX}_{}", key.replace('.', "__").to_uppercase());
        let place = match &self.config {
            _ if std::env::var_os(&variable).is_some() => format!("the variable {variable}"),
            Some(file) => faults::place(file, key),
            None => return error,
        };
        error.context(place)
    }
}

pub fn read<T: DeserializeOwned>(file: &Path) -> Result<T> {
    let source = Source { config: Some(file.to_owned()) };
    parse(file)?.try_deserialize().map_err(|error| source.locate(faults::describe(error)))
}

fn parse(file: &Path) -> Result<Config> {
    let text = std::fs::read_to_string(file).with_context(|| format!("cannot read {}", file.display()))?;
    let parsed = Config::builder().add_source(File::from_str(&text, FileFormat::Toml)).build();
    parsed.map_err(|error| {
        // The parser quotes the line, which may hold a secret.
        let message = error.to_string();
        let words: Vec<_> = message
            .lines()
            .filter(|line| !line.trim_start_matches(|c: char| c == ' ' || c.is_ascii_digit()).starts_with('|'))
            .collect();
        anyhow!("{} is not valid TOML: {}", file.display(), words.join(": "))
    })
}
