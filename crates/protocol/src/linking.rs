//! Which files the dynamic loader would give a step, as a worker finds from inside the job's sandbox.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Linking {
    /// The system that the job ran on.
    pub image: String,
    /// One for each of the installed toolchains' own libraries.
    pub libraries: Vec<Resolution>,
    /// Every other library that the loader can find, by name, with the file that it would take.
    pub foreign: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Resolution {
    pub toolchain: String,
    /// The name by which a program asks for it.
    pub name: String,
    /// The toolchain's own file.
    pub own: String,
    /// The file that the name leads to, if there is one.
    pub found: Option<String>,
    /// Why that is a different file from outside the toolchains, if it is.
    pub led_astray: Option<String>,
    /// Other files of this library, in any version, that the job can see.
    pub other_copies: Vec<String>,
}

/// A shared library's name without its version: `libsycl.so.8.0.0-0` is `libsycl.so`. Other files have none.
pub fn library_stem(file_name: &str) -> Option<&str> {
    let ends = file_name.match_indices(".so").map(|(at, ending)| at + ending.len());
    let is_version = |rest: &str| {
        let is_number = |part: &str| part.starts_with(|first: char| first.is_ascii_digit());
        rest.is_empty() || rest.strip_prefix('.').is_some_and(|version| version.split('.').all(is_number))
    };
    ends.into_iter().find(|&end| is_version(&file_name[end..])).map(|end| &file_name[..end])
}

/// The ways in which a policy's pattern may name a library: by its path in the toolchain, its file name or its stem.
pub fn library_spellings(path: &str) -> impl Iterator<Item = &str> {
    let name = path.rsplit('/').next().unwrap_or(path);
    [path, name].into_iter().chain(library_stem(name))
}
