//! Gets the image that a run's first job found behind a tag, for all of its jobs.

use std::fmt;
use std::io::Write;
use std::os::fd::OwnedFd;
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use anyhow::Context;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use lockstep_protocol::{ImageQuery, Lease};
use lockstep_workflow::{Container, unknown};
use serde::Deserialize;
use serde_json::json;

use super::Engine;
use crate::job::{Log, StepResult, Variables, fail};
use crate::worker::SYSTEM_PATH;
use crate::{Config, Isolation};

const HUB: &str = "docker.io";
/// Podman's name for where an image is from that was built or imported on the machine.
const LOCAL: &str = "localhost";

pub struct Image {
    name: String,
    digest: String,
    pub(super) id: String,
    pub(super) user: String,
    pub variables: Variables,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Inspection {
    id: String,
    /// Podman's, of the one platform's image.
    digest: Option<String>,
    repo_tags: Option<Vec<String>>,
    repo_digests: Option<Vec<String>>,
    config: Option<Settings>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "PascalCase")]
struct Settings {
    user: String,
    env: Option<Vec<String>>,
}

/// In full, as Docker reads it. So no name is taken for an option, a path or one of Podman's transports.
struct Name {
    registry: String,
    path: String,
    /// With its `:` or `@`.
    version: String,
}

impl Name {
    fn parse(written: &str) -> Option<Self> {
        let written = written.trim_start_matches("docker://");
        let (registry, rest) = match written.split_once('/') {
            Some((host, rest)) if host == LOCAL || host.contains(['.', ':']) => (host, rest),
            _ => (HUB, written),
        };
        let (path, version) = rest.split_at(rest.find([':', '@']).unwrap_or(rest.len()));
        let is_word = |word: &str| {
            word.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '_')
                && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        let words = registry.split(':').chain(path.split('/')).chain(version.split([':', '@']).skip(1));
        let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
        let version = if version.is_empty() { ":latest" } else { version }.to_owned();
        { words }.all(is_word).then(|| Self {
            registry: registry.to_owned(),
            path: format!("{library}{path}"),
            version,
        })
    }

    fn with(&self, version: &str) -> String {
        format!("{}/{}{version}", self.registry, self.path)
    }
}

impl Image {
    pub(super) fn unknown(name: &str) -> Self {
        let lists =
            ["PATH", "LD_LIBRARY_PATH"].map(|list| (list.to_owned(), unknown::value(&format!("the image's {list}"))));
        let (digest, id, user) = Default::default();
        Self { name: name.to_owned(), digest, id, user, variables: lists.into() }
    }

    pub(super) async fn get(
        engine: &Engine,
        config: &Config,
        lease: &Lease,
        wanted: &Container,
        directory: &Path,
        (log, output): (&Log, &OwnedFd),
    ) -> StepResult<Self> {
        let Some(parsed) = Name::parse(&wanted.image) else {
            return fail(format!(
                "Its container's image {:?} is not a name such as ghcr.io/owner/image:tag.",
                wanted.image
            ));
        };
        let name = parsed.with(&parsed.version);
        if !config.containers.images.iter().any(|allowed| allowed.compile_matcher().is_match(&name)) {
            return fail(format!(
                "The worker {} does not allow the image {name}; see its `containers.images`.",
                config.name
            ));
        }
        // A user's own run may use what they have just built.
        let own = if config.isolation == Isolation::OwnCode { inspect(engine, &wanted.image).await? } else { None };
        let is_local = parsed.registry == LOCAL || own.as_ref().is_some_and(|own| own.digest_in(&parsed).is_none());
        let puller = Puller { engine, wanted, registry: &parsed.registry, directory, log, output };
        let pin = async |digest| {
            let query = ImageQuery { name: name.clone(), digest };
            lease.pin_image(&query).await.context("cannot ask which image the run has")
        };

        let mut pinned = pin(None).await?;
        let mut newest = None;
        if pinned.is_none() {
            let found = match own.filter(|_| is_local) {
                Some(own) => own,
                None => puller.obtain(&name, is_local).await?,
            };
            // An engine finds an image by its digest under any name, and that one may be a private registry's.
            let has_name = found.repo_tags.iter().chain(&found.repo_digests).flatten().any(|it| *it == name);
            let digest = match is_local {
                true => Some(format!("sha256:{}", found.id.trim_start_matches("sha256:")))
                    .filter(|_| has_name || parsed.registry != LOCAL),
                false => found.digest_in(&parsed),
            };
            let Some(digest) = digest else { return fail(format!("This worker has no image under the name {name}.")) };
            pinned = pin(Some(digest.clone())).await?;
            newest = Some(found).filter(|_| pinned == Some(digest));
        }
        let digest = pinned.context("the server has not kept the image's digest")?;
        let found = match newest {
            Some(found) => found,
            None => {
                puller
                    .obtain(&if is_local { digest.clone() } else { parsed.with(&format!("@{digest}")) }, is_local)
                    .await?
            }
        };

        let Settings { user, env } = found.config.unwrap_or_default();
        let pairs = env.iter().flatten().filter_map(|pair| pair.split_once('='));
        let variables =
            [("PATH", SYSTEM_PATH)].into_iter().chain(pairs).map(|(name, it)| (name.to_owned(), it.to_owned()));
        Ok(Self { name, digest, id: found.id, user, variables: variables.collect() })
    }
}

impl Inspection {
    /// That of the list of all platforms, if there is one: another pool may have other processors.
    fn digest_in(&self, name: &Name) -> Option<String> {
        let (full, short) = (name.with(""), name.path.trim_start_matches("library/"));
        let all = self.repo_digests.iter().flatten().filter_map(|entry| entry.split_once('@'));
        let own = all.filter(|(repository, _)| *repository == full || (name.registry == HUB && *repository == short));
        let best = own
            .map(|(_, digest)| digest)
            .max_by_key(|digest| (name.version.ends_with(digest), Some(*digest) != self.digest.as_deref()));
        best.map(str::to_owned)
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}@{}", self.name.split('@').next().unwrap_or_default(), self.digest)
    }
}

struct Puller<'a> {
    engine: &'a Engine,
    wanted: &'a Container,
    registry: &'a str,
    directory: &'a Path,
    log: &'a Log,
    output: &'a OwnedFd,
}

impl Puller<'_> {
    /// It asks the registry even for an image that is here, so that no job gets one which its credentials don't open.
    async fn obtain(&self, name: &str, is_local: bool) -> StepResult<Inspection> {
        if !is_local {
            let mut pull = self.engine.command();
            pull.arg("pull").arg(if self.engine.is_podman { format!("docker://{name}") } else { name.to_owned() });
            if let Some(credentials) = &self.wanted.credentials {
                let directory = self.directory.join("registry");
                self.save(credentials, &directory).context("cannot write the registry's credentials")?;
                pull.env("REGISTRY_AUTH_FILE", directory.join("config.json")).env("DOCKER_CONFIG", directory);
            }
            let (start, copy) = (self.log.mark(), || self.output.try_clone().context("cannot copy the log's pipe"));
            if !pull
                .stdout(copy()?)
                .stderr(copy()?)
                .status()
                .await
                .with_context(|| self.engine.cannot_start())?
                .success()
            {
                let printed = self.log.since(start);
                return fail(format!(
                    "Its image {name} can't be pulled: {}",
                    printed.lines().last().unwrap_or_default()
                ));
            }
        }
        let missing =
            || fail(format!("This worker has no image {name}. One under {LOCAL}/ has to be put on each worker."));
        inspect(self.engine, name).await?.map_or_else(missing, Ok)
    }

    fn save(&self, (user, password): &(String, String), directory: &Path) -> std::io::Result<()> {
        std::fs::DirBuilder::new().recursive(true).mode(0o700).create(directory)?;
        let registry = if self.registry == HUB { "https://index.docker.io/v1/" } else { self.registry };
        let config = json!({ "auths": { registry: { "auth": BASE64_STANDARD.encode(format!("{user}:{password}")) } } });
        write!(std::fs::File::create(directory.join("config.json"))?, "{config}")
    }
}

async fn inspect(engine: &Engine, name: &str) -> anyhow::Result<Option<Inspection>> {
    let output =
        engine.command().args(["image", "inspect", name]).output().await.with_context(|| engine.cannot_start())?;
    if !output.status.success() {
        return Ok(None);
    }
    Ok(serde_json::from_slice::<Vec<_>>(&output.stdout).context("cannot read what the engine says of an image")?.pop())
}
