//! What a toolchain adds to a job, from the inputs of `lockstep/publish-toolchain`.

use std::path::{Component, Path};

use cap_std::fs::{Dir, MetadataExt};
use lockstep_protocol::{Layout, is_variable_name};
use path_clean::PathClean;

use super::{Inputs, fail};
use crate::job::StepResult;

/// A toolchain with one of these is judged by them alone. Its other programs may well need a driver that a pool lacks.
const COMPILERS: [&str; 8] = ["clang", "clang++", "icx", "icpx", "gcc", "g++", "cc", "c++"];

/// A dry run has no `root`, and takes every directory to be there.
pub fn layout(root: Option<&Dir>, path: &Path, inputs: &Inputs) -> StepResult<Layout> {
    let exists = |directory: &Path| root.is_none_or(|root| root.is_dir(directory));
    let directories = |input: &str, defaults: &[&str]| -> StepResult<Vec<String>> {
        if inputs.get(input).is_none() {
            return Ok(defaults
                .iter()
                .filter(|default| exists(Path::new(default)))
                .map(|&default| default.to_owned())
                .collect());
        }
        let given = inputs.list(input);
        let check = |text: &str| {
            let directory = Path::new(text).clean();
            let is_inside = directory.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
            if is_inside && exists(&directory) {
                return Ok(directory.display().to_string());
            }
            fail(format!("`{input}` names {text:?}, which is not a directory inside {}", path.display()))
        };
        given.map(check).collect()
    };
    let variable = |line: &str| match line.split_once('=') {
        Some((name, value)) if is_variable_name(name.trim()) => Ok((name.trim().to_owned(), value.trim().to_owned())),
        _ => fail(format!("`env` has the line {line:?}; write each as NAME=value")),
    };
    let bin = directories("bin", &["bin"])?;
    let layout = Layout {
        programs: root.map(|root| programs(root, &bin, inputs)).transpose()?.unwrap_or_default(),
        at: inputs.get("at").map(str::to_owned),
        bin,
        lib: directories("lib", &["lib", "lib64"])?,
        env: inputs.lines("env").map(variable).collect::<StepResult<_>>()?,
    };
    // Otherwise the job would go on with the host's compiler, and nobody would be the wiser.
    if layout.bin.is_empty() && layout.lib.is_empty() {
        return fail(format!(
            "{} has no bin, lib or lib64 directory; correct `path`, or give `bin` or `lib`",
            path.display()
        ));
    }
    Ok(layout)
}

/// Relative to the toolchain's root.
fn programs(root: &Dir, bin: &[String], inputs: &Inputs) -> StepResult<Vec<String>> {
    let find = |name: &str| {
        bin.iter().map(|directory| format!("{directory}/{name}")).find(|path| root.symlink_metadata(path).is_ok())
    };
    if inputs.get("programs").is_some() {
        let given = inputs.list("programs");
        return given
            .map(|name| {
                find(name).map_or_else(|| fail(format!("`programs` names {name:?}, which is not in `bin`")), Ok)
            })
            .collect();
    }
    let compilers: Vec<_> = COMPILERS.into_iter().filter_map(find).collect();
    if !compilers.is_empty() {
        return Ok(compilers);
    }
    let names = |directory: &String| {
        let entries = root.read_dir(directory).into_iter().flatten().flatten();
        entries.filter_map(|entry| Some(format!("{directory}/{}", entry.file_name().to_str()?))).collect::<Vec<_>>()
    };
    let is_program =
        |path: &String| root.metadata(path).is_ok_and(|metadata| metadata.is_file() && metadata.mode() & 0o111 != 0);
    let mut all: Vec<_> = bin.iter().flat_map(names).filter(is_program).collect();
    all.sort();
    Ok(all)
}
