//! `lockstep toolchain use`, `publish` and `install`. Without the server, a toolchain is left as an archive, for an
//! ordinary artifact to carry.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use cap_std::fs::Dir;
use lockstep_protocol::{Content, Facts, Layout, Publication, Record, RecordId, Visit, is_variable_name};
use lockstep_store::{Cache, Digest, Progress, Users};

use super::{Runner, STATE};
use crate::actions::{Inputs, layout, model_of, toolchain_name, with_progress};
use crate::job::{Toolchain, Variables, remove_tree};
use crate::probe;

/// The cache lasts as long as the job, so nothing has to leave it.
const CACHE_BYTES: u64 = u64::MAX;
const NAMESPACE: &str = "job";

fn say(line: &str) {
    eprintln!("{line}");
}

impl Runner {
    /// Each of these returns the variables that it has set.
    pub fn use_toolchain(mut self, path: &Path, inputs: Variables) -> Result<BTreeMap<String, String>> {
        let inputs = Inputs(inputs);
        let (root, _, layout) = open(path, &inputs)?;
        self.put_in_place(toolchain_name(&inputs)?, (&root, &root), None, layout)
    }

    pub async fn publish(mut self, path: &Path, inputs: Variables) -> Result<BTreeMap<String, String>> {
        let inputs = Inputs(inputs);
        let (name, (source, directory, layout)) = (toolchain_name(&inputs)?, open(path, &inputs)?);
        let root = self.directory("toolchains")?.join(name);
        let tree = match self.send(name, directory, &root, &layout).await {
            Ok(tree) => Some(tree),
            Err(error) => {
                say(&format!("Packing {name} for an artifact, without the server: {error:#}"));
                let directory = self.directory("hand-over")?.join(name);
                pack(&source, &layout, &directory).with_context(|| format!("cannot pack {}", source.display()))?;
                self.set("GITHUB_OUTPUT", [("archive", &*directory.to_string_lossy())])?;
                // So that the paths read the same as in the jobs that unpack it.
                remove_tree(&root).await?;
                std::os::unix::fs::symlink(&source, &root)
                    .with_context(|| format!("cannot create {}", root.display()))?;
                None
            }
        };
        self.put_in_place(name, (&root, &source), tree, layout)
    }

    pub async fn install(mut self, inputs: Variables) -> Result<BTreeMap<String, String>> {
        let inputs = Inputs(inputs);
        let name = toolchain_name(&inputs)?;
        let (root, handed_over) = (self.directory("toolchains")?.join(name), self.directory("hand-over")?.join(name));
        let (tree, layout) = if handed_over.join(LAYOUT).exists() {
            remove_tree(&root).await?;
            (None, unpack(&handed_over, &root).with_context(|| format!("cannot unpack {}", handed_over.display()))?)
        } else {
            let visit = self.visit().await.with_context(|| {
                format!(
                    "no artifact with the toolchain {name:?} is in {} (check its name and this job's `needs`), and the server can't be asked",
                    handed_over.display()
                )
            })?;
            let Publication { tree, content: Content::Toolchain(layout), .. } = visit.toolchain(name).await? else {
                bail!("{name:?} is not a toolchain")
            };
            self.fetch(&visit, &self.cache()?, tree, &root).await?;
            (Some(tree), layout)
        };
        let at = inputs.get("at").map(str::to_owned).or(layout.at);
        self.put_in_place(name, (&root, &root), tree, Layout { at, ..layout })
    }

    fn cache(&self) -> Result<Cache> {
        Ok(Cache::open(&self.directory("cache")?, CACHE_BYTES, Users::People)?)
    }

    async fn send(&mut self, name: &str, directory: Dir, root: &Path, layout: &Layout) -> Result<Digest> {
        let (visit, cache, progress) = (self.visit().await?, self.cache()?, &Progress::default());
        let publish = cache.publish(NAMESPACE, directory, &visit.store, progress);
        let sent = with_progress(say, &format!("Published {name}"), progress, publish).await?;
        self.fetch(&visit, &cache, sent.tree, root).await?;
        let model = model_of(root, &layout.lib, &visit.pass.abi_libraries)?;
        let (name, content) = (name.to_owned(), Content::Toolchain(layout.clone()));
        let publication = Publication { name, tree: sent.tree, files: sent.files, bytes: sent.bytes, content };
        let mut record = Record { id: RecordId::random(), facts: Facts::Toolchain { publication, model } };
        visit.record(&record).await?;
        eprint!("{}", record.detach_texts());
        Ok(sent.tree)
    }

    async fn fetch(&mut self, visit: &Visit, cache: &Cache, tree: Digest, root: &Path) -> Result<()> {
        remove_tree(root).await?;
        let progress = &Progress::default();
        let install = cache.install(NAMESPACE, tree, root, &visit.store, progress);
        with_progress(say, &format!("Installed at {}", root.display()), progress, install).await?;
        self.state.dropped.clone_from(&visit.pass.drop_directories);
        Ok(())
    }

    fn put_in_place(
        &mut self,
        name: &str,
        (root, source): (&Path, &Path),
        tree: Option<Digest>,
        layout: Layout,
    ) -> Result<BTreeMap<String, String>> {
        if let Some(at) = &layout.at {
            link(Path::new(at), root, source)
                .with_context(|| format!("the toolchain can't be put at {at}; clear that place"))?;
        }
        let programs = Vec::from_iter(layout.programs.iter().map(|program| root.join(program)));
        let toolchain = Toolchain { root: root.display().to_string(), tree, layout };
        ensure!(
            !toolchain.root.contains([':', '\n']),
            "{} can't be in PATH; move it to a path with no colon",
            toolchain.root
        );
        let leading: String = toolchain.directories("PATH").rev().map(|directory| directory + "\n").collect();
        self.state.toolchains.shift_remove(name);
        self.state.toolchains.insert(name.to_owned(), toolchain);

        let lists = ["PATH", "LD_LIBRARY_PATH"]
            .map(|list| (list.to_owned(), self.variable(list).unwrap_or_default().to_owned()));
        let mut set = crate::job::Environment { host: lists.into(), ..self.environment() }.for_step(&Variables::new());
        set.insert(STATE.to_owned(), serde_json::to_string(&self.state)?);
        ensure!(
            set.keys().all(|name| is_variable_name(name)),
            "the toolchain's `env` has a name that is no variable's"
        );
        let all = self.variables.clone().into_iter().chain(set.clone()).collect();
        let obstacles = probe::obstacles(&programs, &all);
        ensure!(obstacles.is_empty(), "the toolchain {name:?} can't start on this runner. {}", obstacles.join("\n"));

        say(&format!("The toolchain {name}, at {}, leads PATH and LD_LIBRARY_PATH", root.display()));
        // The runner builds PATH itself, from what it was given through GITHUB_PATH.
        self.append("GITHUB_PATH", &leading)?;
        self.set(
            "GITHUB_ENV",
            set.iter().filter(|(name, _)| *name != "PATH").map(|(name, value)| (&**name, &**value)),
        )?;
        let digest = tree.map(|tree| tree.to_string()).unwrap_or_default();
        self.set("GITHUB_OUTPUT", [("path", &*root.to_string_lossy()), ("digest", &digest)])?;
        Ok(set)
    }
}

fn open(path: &Path, inputs: &Inputs) -> Result<(PathBuf, Dir, Layout)> {
    let open = |root: PathBuf| Dir::open_ambient_dir(&root, cap_std::ambient_authority()).map(|it| (root, it));
    let (root, directory) =
        path.canonicalize().and_then(open).with_context(|| format!("cannot open {}", path.display()))?;
    let layout = layout(Some(&directory), path, inputs)?;
    Ok((root, directory, layout))
}

/// A runner may outlast its job, so nothing but a link is replaced. What was published may be at that place already.
fn link(at: &Path, root: &Path, source: &Path) -> std::io::Result<()> {
    if at.canonicalize().is_ok_and(|real| real == source) {
        return Ok(());
    } else if at.is_symlink() {
        std::fs::remove_file(at)?;
    }
    at.parent().map_or(Ok(()), std::fs::create_dir_all)?;
    std::os::unix::fs::symlink(root, at)
}

const LAYOUT: &str = "layout.json";
const FILES: &str = "files.tar.zst";

fn pack(source: &Path, layout: &Layout, directory: &Path) -> Result<()> {
    std::fs::create_dir_all(directory)?;
    let mut archive = tar::Builder::new(zstd::Encoder::new(File::create(directory.join(FILES))?, 1)?);
    archive.follow_symlinks(false);
    archive.append_dir_all(".", source)?;
    archive.into_inner()?.finish()?;
    Ok(std::fs::write(directory.join(LAYOUT), serde_json::to_vec(layout)?)?)
}

fn unpack(directory: &Path, root: &Path) -> Result<Layout> {
    tar::Archive::new(zstd::Decoder::new(File::open(directory.join(FILES))?)?).unpack(root)?;
    Ok(serde_json::from_slice(&std::fs::read(directory.join(LAYOUT))?)?)
}
