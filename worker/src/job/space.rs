//! A job's directories, as the host and as the job see them. The job may have made anything of what it can write,
//! so the worker reaches into those parts only through handles that no link or `..` can lead out of.

use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use cap_std::fs::{Dir, File, OpenOptions, OpenOptionsExt};
use lockstep_protocol::Source;
use lockstep_store::Owner;
use path_clean::PathClean;
use rustix::fs::{AtFlags, Gid, OFlags, Uid};

use crate::Isolation;
use crate::sandbox::{self, Access, Bind};
use crate::worker::Machine;

const MAX_TEXT_BYTES: u64 = 4 << 20;

struct Place {
    host: PathBuf,
    inside: PathBuf,
}

impl Place {
    fn new(is_bare: bool, host: PathBuf, inside: &str) -> Self {
        let inside = if is_bare { host.clone() } else { inside.into() };
        Self { host, inside }
    }

    fn bind(&self, access: Access) -> Bind {
        Bind { source: self.host.clone(), inside: self.inside.clone(), access }
    }
}

/// Public paths are as the job sees them.
pub struct Space {
    pub workspace: PathBuf,
    pub temp: PathBuf,
    pub home: PathBuf,
    pub tools: PathBuf,
    /// Steps' scripts and command files.
    pub control: PathBuf,
    pub persistent: Option<PathBuf>,
    pub binds: Vec<Bind>,
    /// Whom the job runs as, if not as the worker.
    pub account: Option<Owner>,
    /// The job sees the host's own paths.
    is_bare: bool,
    writable: [(Place, Dir); 2],
    toolchains: Place,
    mirrors: [Place; 2],
    node: Option<Place>,
}

impl Space {
    pub fn create(
        machine: &Machine,
        directory: &Path,
        repository: &str,
        [own, foreign]: [&Path; 2],
        is_contained: bool,
    ) -> Result<Self> {
        let is_bare = machine.config.isolation == Isolation::None && !is_contained;
        let place = |host, inside| Place::new(is_bare, host, inside);
        let writable = |name: &str, inside: &'static str| -> io::Result<(Place, Dir)> {
            let place = place(directory.join(name), inside);
            std::fs::create_dir_all(&place.host)?;
            let handle = Dir::open_ambient_dir(&place.host, cap_std::ambient_authority())?;
            give(&handle, machine.account)?;
            Ok((place, handle))
        };
        let create = || -> io::Result<Self> {
            let (work, tmp) = (writable("work", "/__w")?, writable("tmp", "/tmp")?);
            let root = &work.0.inside;
            let mut space = Self {
                persistent: None,
                binds: vec![work.0.bind(Access::Writable), tmp.0.bind(Access::Writable)],
                workspace: root.join(repository).join(repository),
                temp: root.join("_temp"),
                home: root.join("_home"),
                control: root.join("_lockstep"),
                tools: root.join("_tool"),
                is_bare,
                toolchains: place(directory.join("toolchains"), "/opt/toolchains"),
                mirrors: [
                    place(own.to_owned(), "/.lockstep/mirror.git"),
                    place(foreign.to_owned(), "/.lockstep/foreign.git"),
                ],
                node: machine.config.node.clone().map(|node| place(node, "/.lockstep/node")),
                account: machine.account,
                writable: [work, tmp],
            };
            let shown = space.mirrors.iter().chain(&space.node).chain([&space.toolchains]);
            space.binds.extend(shown.map(|place| place.bind(Access::ReadOnly)));
            std::fs::create_dir(&space.toolchains.host)?;
            for path in [&space.workspace, &space.temp, &space.home, &space.tools, &space.control] {
                space.create_directory(path)?;
            }
            Ok(space)
        };
        create().with_context(|| format!("cannot create the job's directory {}", directory.display()))
    }

    /// For a step on a runner that is not ours, which may reach whatever this process may.
    pub fn of_this_process(scratch: &Path) -> io::Result<Self> {
        let (workspace, scratch) = (std::env::current_dir()?, scratch.canonicalize()?);
        let everything = || Place::new(true, "/".into(), "");
        let open = || Dir::open_ambient_dir("/", cap_std::ambient_authority()).map(|root| (everything(), root));
        Ok(Self {
            home: std::env::home_dir().unwrap_or_else(|| workspace.clone()),
            workspace,
            temp: scratch.clone(),
            tools: scratch.clone(),
            control: scratch,
            persistent: None,
            binds: Vec::new(),
            account: None,
            is_bare: true,
            writable: [open()?, open()?],
            toolchains: everything(),
            mirrors: [everything(), everything()],
            node: None,
        })
    }

    /// Gives it all to a container's user, before any step has run.
    pub fn hand_over(&mut self, account: Option<Owner>) -> io::Result<()> {
        self.account = account;
        let (uid, gid) = account.map(|account| (account.uid, account.gid)).unzip();
        for entry in self.writable.iter().flat_map(|(place, _)| walkdir::WalkDir::new(&place.host)) {
            std::os::unix::fs::lchown(entry?.path(), uid, gid)?;
        }
        // A container may have several users, as apt has one of its own.
        std::fs::set_permissions(&self.writable[1].0.host, std::os::unix::fs::PermissionsExt::from_mode(0o1777))
    }

    pub fn add_persistent(&mut self, source: PathBuf, access: Access) {
        let place = Place::new(self.is_bare, source, "/opt/persistent");
        self.binds.push(place.bind(access));
        self.persistent = Some(place.inside);
    }

    /// A running sandbox's root can't change, so a toolchain's second path there is made now, and leads nowhere until
    /// the toolchain is installed.
    pub fn reserve_link(&mut self, machine: &Machine, path: &str, toolchain: &str) {
        let (inside, source) = (self.resolve(path), self.toolchain(toolchain).1);
        if sandbox::is_vacant(&machine.config, &self.binds, &inside) {
            self.binds.push(Bind { source, inside, access: Access::Link });
        }
    }

    /// Makes `path` lead to `target`. What was there moves to `aside`.
    pub fn link(&self, path: &Path, target: &Path, aside: &Path) -> io::Result<()> {
        if self.binds.iter().any(|bind| (&*bind.inside, &*bind.source, &bind.access) == (path, target, &Access::Link)) {
            return Ok(());
        }
        if self.workspace.starts_with(path) || self.control.starts_with(path) {
            return Err(io::Error::other("the job's own directories are there"));
        }
        let ((root, relative), (aside_root, aside)) = (self.locate(path)?, self.locate(aside)?);
        self.create_directory(path.parent().unwrap_or(path))?;
        match root.rename(&relative, aside_root, aside) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
            _ => root.symlink_contents(target, relative),
        }
    }

    /// Holds the workspace, the home and `temp`.
    pub fn root(&self) -> &Path {
        &self.writable[0].0.inside
    }

    pub fn node(&self) -> Option<&Path> {
        Some(&self.node.as_ref()?.inside)
    }

    pub fn tmp(&self) -> &Path {
        &self.writable[1].0.inside
    }

    pub fn mirror(&self, source: Source) -> &Path {
        &self.mirrors[source as usize].inside
    }

    /// A toolchain's root on the host, and for the job.
    pub fn toolchain(&self, name: &str) -> (PathBuf, PathBuf) {
        (self.toolchains.host.join(name), self.toolchains.inside.join(name))
    }

    /// The absolute form of a path in a workflow.
    pub fn resolve(&self, path: &str) -> PathBuf {
        match Path::new(path).strip_prefix("~") {
            Ok(in_home) => self.home.join(in_home).clean(),
            Err(_) => self.workspace.join(path).clean(),
        }
    }

    pub fn open_directory(&self, path: &Path) -> io::Result<Dir> {
        let (root, relative) = self.locate(path)?;
        root.open_dir(relative)
    }

    pub fn create_directory(&self, path: &Path) -> io::Result<Dir> {
        let (root, relative) = self.locate(path)?;
        for ancestor in relative.ancestors().collect::<Vec<_>>().into_iter().rev().skip(1) {
            match root.create_dir(ancestor) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                created => created.and_then(|()| give(&root.open_dir(ancestor)?, self.account))?,
            }
        }
        root.open_dir(relative)
    }

    /// Opens only a regular file: reading a FIFO could wait for ever.
    pub fn open_file(&self, path: &Path) -> io::Result<File> {
        let (root, relative) = self.locate(path)?;
        let file = root
            .open_with(relative, OpenOptions::new().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    pub fn read_text(&self, path: &Path) -> io::Result<String> {
        let mut bytes = Vec::new();
        if self.open_file(path)?.take(MAX_TEXT_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_TEXT_BYTES {
            return Err(io::Error::other("it is larger than 4 MiB"));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    pub fn create_file(&self, path: &Path, text: &str) -> io::Result<()> {
        self.create_new(path)?.write_all(text.as_bytes())
    }

    pub fn create_new(&self, path: &Path) -> io::Result<File> {
        let (root, relative) = self.locate(path)?;
        let file = root.open_with(relative, OpenOptions::new().write(true).create_new(true))?;
        give(&file, self.account)?;
        Ok(file)
    }

    fn locate(&self, path: &Path) -> io::Result<(&Dir, PathBuf)> {
        let inside =
            self.writable.iter().find_map(|(place, root)| Some((root, path.strip_prefix(&place.inside).ok()?)));
        let (root, relative) = inside.ok_or_else(|| {
            io::Error::new(io::ErrorKind::InvalidInput, "it is outside the workspace and the temporary directories")
        })?;
        Ok((root, relative.clean()))
    }
}

fn give(file: &impl std::os::fd::AsFd, account: Option<Owner>) -> io::Result<()> {
    let Some(Owner { uid, gid }) = account else { return Ok(()) };
    Ok(rustix::fs::chownat(file, "", Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)), AtFlags::EMPTY_PATH)?)
}
