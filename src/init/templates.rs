//! The example settings, filled in. Their comments stay, and what is particular to intel/llvm becomes one.

use std::path::Path;

use lockstep_protocol::Secret;
use lockstep_server::Team;
use lockstep_server::setup::{Credentials, Manifest};
use toml::Value;

use super::Pool;

const SERVER: &str = include_str!("../../config/server.toml");
const WORKER: &str = include_str!("../../config/worker.toml");

pub struct Plan<'a> {
    pub manifest: &'a Manifest,
    pub repository: &'a str,
    pub gatekeepers: Option<&'a Team>,
    pub pools: &'a [Pool],
}

impl Plan<'_> {
    pub fn server(&self, app: &Credentials, key_file: &Path) -> String {
        let mut paragraphs = Vec::new();
        for paragraph in SERVER.split("\n\n") {
            match paragraph.split_once("[pools.") {
                // The first has the words that introduce them all.
                Some(("", _)) => {}
                Some((introduction, _)) => {
                    let pools: Vec<_> = self.pools.iter().map(pool_table).collect();
                    paragraphs.push(format!("{introduction}{}", pools.join("\n\n")));
                }
                None if paragraph.contains("[[policy.") => paragraphs.push(as_example(paragraph, |_| true)),
                None => paragraphs.push(as_example(paragraph, |line| {
                    ["branches =", "gatekeepers =", "abi_pool ="].iter().any(|key| line.starts_with(key))
                })),
            }
        }
        let mut values = vec![
            ("public_url", quoted(&self.manifest.public_url)),
            ("api_url", quoted(&self.manifest.api_url())),
            ("web_url", quoted(&self.manifest.web_url)),
            ("app_id", app.id.to_string()),
            ("private_key_file", quoted(&key_file.to_string_lossy())),
            ("webhook_secret", quoted(app.webhook_secret.clone().unwrap_or_else(Secret::random).expose())),
            ("client_id", quoted(&app.client_id)),
            ("client_secret", quoted(app.client_secret.expose())),
            ("repository", quoted(self.repository)),
        ];
        values.extend(self.gatekeepers.map(|team| ("gatekeepers", quoted(&team.to_string()))));
        fill(&paragraphs.join("\n\n"), values)
    }

    pub fn worker(&self, pool: &Pool) -> String {
        let values = vec![
            ("server", quoted(&self.manifest.public_url)),
            ("token", quoted(pool.token.expose())),
            ("data", quoted(&format!("/var/lib/lockstep-worker-{}", pool.name))),
        ];
        fill(WORKER, values)
    }
}

fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

fn pool_table(Pool { name, labels, token }: &Pool) -> String {
    format!(
        "[pools.{name}]\nlabels = {}\ntoken = {}\n\
         # Whether each of its workers keeps /opt/persistent from job to job, for ccache.\n# persistent = false\n\
         # Whether it runs the commits of outsiders, once those are approved.\n# outsiders = false",
        Value::from(labels.clone()),
        quoted(token.expose())
    )
}

fn as_example(paragraph: &str, is_example: impl Fn(&str) -> bool) -> String {
    let line =
        |line: &str| if is_example(line) && !line.starts_with('#') { format!("#   {line}") } else { line.into() };
    paragraph.split('\n').map(line).collect::<Vec<_>>().join("\n")
}

/// Gives each key its value on the first line that shows it, be that a comment.
fn fill(template: &str, mut values: Vec<(&str, String)>) -> String {
    let mut text = String::new();
    for line in template.lines() {
        let shown = line.trim_start_matches(['#', ' ']).split(" = ").next();
        match values.iter().position(|(key, _)| Some(*key) == shown).map(|index| values.remove(index)) {
            Some((key, value)) => text += &format!("{key} = {value}\n"),
            None => text += &format!("{line}\n"),
        }
    }
    text
}
