//! Finds the file that each of a toolchain's libraries resolves to, in the dynamic loader's order: LD_PRELOAD, RPATH,
//! LD_LIBRARY_PATH, then the system's cache. It reads files, and runs none of the toolchain's code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use lockstep_protocol::{Linking, Resolution, library_stem};
use lockstep_store::Digest;

use super::elf::Elf;
use crate::job::Toolchain;

/// One of a toolchain's libraries, under a name by which it can be asked for.
struct Own<'a> {
    toolchain: &'a str,
    path: PathBuf,
}

struct Search<'a> {
    roots: Vec<PathBuf>,
    own: BTreeMap<String, Own<'a>>,
    /// For each name, the files that LD_LIBRARY_PATH and then the system offer.
    offered: BTreeMap<String, Vec<PathBuf>>,
    /// The toolchains' programs and libraries, by their real paths.
    binaries: BTreeMap<PathBuf, Elf>,
}

pub fn resolve(toolchains: &[(String, Toolchain)], variables: &BTreeMap<String, String>) -> Linking {
    let list = |name: &str, separators: &'static [char]| {
        variables
            .get(name)
            .into_iter()
            .flat_map(move |value| value.split(separators))
            .filter(|element| !element.is_empty())
    };
    let search = Search::new(toolchains, list("LD_LIBRARY_PATH", &[':', ';']).map(Path::new));
    let mut forced = search.forced_by_rpaths();
    for file in list("LD_PRELOAD", &[':', ' ']).map(Path::new) {
        let name = Elf::read(file).and_then(|elf| elf.soname).unwrap_or_else(|| file_name(file));
        forced.insert(name, (file.to_owned(), "because LD_PRELOAD names it".to_owned()));
    }

    let mut copies = BTreeMap::<&str, BTreeSet<PathBuf>>::new();
    let mut foreign = BTreeMap::new();
    let stems: BTreeSet<_> = search.own.keys().filter_map(|name| library_stem(name)).collect();
    for (name, files) in &search.offered {
        match library_stem(name).filter(|stem| stems.contains(stem)) {
            Some(stem) => copies.entry(stem).or_default().extend(files.iter().filter_map(|file| search.outside(file))),
            // A toolchain's linker script is not one of its libraries, but no stranger either.
            None if files.first().and_then(|file| search.outside(file)).is_none() => {}
            None => foreign.extend(files.first().map(|file| (name.clone(), file.display().to_string()))),
        }
    }
    let resolution = |(name, own): (&String, &Own)| {
        let usual = || Some((search.offered.get(name)?.first()?.clone(), search.why_not_own(name, own)));
        let (found, how) = forced.remove(name).or_else(usual).unzip();
        // A build tree's RPATH leads back to the very files that were published, which does no harm.
        let is_stray =
            found.as_ref().and_then(|file| search.outside(file)).is_some_and(|file| !search.is_copy(&file, own));
        // Each copy is listed once, under the library's plainest name.
        let others = library_stem(name).and_then(|stem| copies.remove(stem)).unwrap_or_default();
        Resolution {
            toolchain: own.toolchain.to_owned(),
            name: name.clone(),
            own: own.path.display().to_string(),
            found: found.map(|file| real(&file).display().to_string()),
            led_astray: how.filter(|_| is_stray),
            other_copies: others.iter().map(|file| file.display().to_string()).collect(),
        }
    };
    Linking { image: image(), libraries: search.own.iter().map(resolution).collect(), foreign }
}

/// The entries of a directory that are named like shared libraries.
pub fn library_files(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    entries(directory).filter(|path| library_stem(&file_name(path)).is_some())
}

impl<'a> Search<'a> {
    fn new(toolchains: &'a [(String, Toolchain)], library_path: impl Iterator<Item = &'a Path>) -> Self {
        let roots = toolchains.iter().map(|(_, toolchain)| real(Path::new(&toolchain.root))).collect();
        let mut search = Self { roots, own: BTreeMap::new(), offered: BTreeMap::new(), binaries: BTreeMap::new() };
        for (name, toolchain) in toolchains {
            let root = Path::new(&toolchain.root);
            for path in toolchain.layout.lib.iter().flat_map(|directory| library_files(&root.join(directory))) {
                let is_dangling = !path.exists();
                let soname = search.binary(&path).map(|elf| elf.soname.clone());
                // Linker scripts are named like libraries too.
                let names =
                    (soname.is_some() || is_dangling).then(|| file_name(&path)).into_iter().chain(soname.flatten());
                for library in names {
                    // A file of that very name goes before one that only has it as its soname.
                    let is_better = |other: &Own| {
                        other.toolchain == name && file_name(&other.path) != library && file_name(&path) == library
                    };
                    if search.own.get(&library).is_none_or(is_better) {
                        search.own.insert(library, Own { toolchain: name, path: path.clone() });
                    }
                }
            }
            for path in toolchain.layout.bin.iter().flat_map(|directory| entries(&root.join(directory))) {
                search.binary(&path);
            }
        }
        for file in library_path.flat_map(library_files).filter(|file| file.exists()).chain(system_libraries()) {
            search.offered.entry(file_name(&file)).or_default().push(file);
        }
        // The loader passes over a library for another machine.
        let machine = Elf::read(Path::new("/proc/self/exe")).map(|elf| elf.machine);
        for (_, files) in search.offered.iter_mut().filter(|(name, _)| search.own.contains_key(*name)) {
            files.retain(|file| {
                search.binaries.get(&real(file)).map(|elf| elf.machine).or_else(|| Some(Elf::read(file)?.machine))
                    == machine
            });
        }
        search
    }

    fn binary(&mut self, path: &Path) -> Option<&Elf> {
        let path = real(path);
        if !self.binaries.contains_key(&path) {
            self.binaries.insert(path.clone(), Elf::read(&path)?);
        }
        self.binaries.get(&path)
    }

    /// The file's real path, if that is in no toolchain.
    fn outside(&self, file: &Path) -> Option<PathBuf> {
        Some(real(file)).filter(|file| !self.roots.iter().any(|root| file.starts_with(root)))
    }

    fn is_copy(&self, file: &Path, own: &Own) -> bool {
        let size = |path: &Path| fs::metadata(path).ok().map(|metadata| metadata.len());
        let digest = |path: &Path| Digest::of_reader(fs::File::open(path).ok()?).ok();
        self.outside(&own.path).is_none()
            && size(file) == size(&own.path)
            && digest(file).is_some_and(|it| Some(it) == digest(&own.path))
    }

    fn why_not_own(&self, name: &str, own: &Own) -> String {
        if file_name(&own.path) != name {
            format!("because the toolchain has no file or link named {name}")
        } else {
            "because that is a link which leads nowhere, or out of the toolchain".to_owned()
        }
    }

    /// The libraries for which a binary's RPATH offers a file from outside, ahead of LD_LIBRARY_PATH.
    fn forced_by_rpaths(&self) -> BTreeMap<String, (PathBuf, String)> {
        let mut forced = BTreeMap::new();
        for (path, elf) in &self.binaries {
            let Some(rpath) = &elf.rpath else { continue };
            let origin = path.parent().unwrap_or(path).to_string_lossy();
            let rpath = rpath.replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin);
            for name in self.needs_of(elf) {
                let first = rpath
                    .split(':')
                    .map(|directory| Path::new(directory).join(name))
                    .find(|file| file.is_absolute() && file.exists());
                if let Some(file) = first.and_then(|file| self.outside(&file)) {
                    forced.insert(name.to_owned(), (file, format!("because of the RPATH of {}", path.display())));
                }
            }
        }
        forced
    }

    /// The toolchains' own libraries that are looked up with a binary's RPATH.
    fn needs_of<'b>(&'b self, elf: &'b Elf) -> BTreeSet<&'b str> {
        let (mut needs, mut pending) = (BTreeSet::new(), vec![elf]);
        while let Some(elf) = pending.pop() {
            for (name, own) in elf.needed.iter().filter_map(|name| self.own.get_key_value(name)) {
                if needs.insert(name.as_str()) {
                    pending.extend(self.binaries.get(&real(&own.path)).filter(|library| !library.has_runpath));
                }
            }
        }
        needs
    }
}

/// What `ldconfig -p` lists, as in "libz.so.1 (libc6,x86-64) => /lib/libz.so.1".
fn system_libraries() -> Vec<PathBuf> {
    let listing = Command::new("/sbin/ldconfig").arg("-p").output().map(|output| output.stdout).unwrap_or_default();
    let listing = String::from_utf8_lossy(&listing);
    // A job sees the host's cache, but not every directory in it.
    listing
        .lines()
        .filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1)))
        .filter(|file| file.exists())
        .collect()
}

fn image() -> String {
    let release = fs::read_to_string("/etc/os-release").unwrap_or_default();
    let name = release.lines().find_map(|line| line.strip_prefix("PRETTY_NAME=")).unwrap_or("Linux").trim_matches('"');
    format!("{name}, kernel {}", rustix::system::uname().release().to_string_lossy())
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let paths: BTreeSet<_> =
        fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()).collect();
    paths.into_iter()
}

fn file_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn real(path: &Path) -> PathBuf {
    path.canonicalize().unwrap_or_else(|_| path.to_owned())
}
