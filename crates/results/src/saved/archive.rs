//! The files inside a gzip or a zip.

use std::collections::HashSet;
use std::io::{self, Read, Seek};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";

/// Visits each file of a zip with its name there, and any other file, unpacked, with none.
pub fn for_each_file(
    mut file: impl Read + Seek,
    mut visit: impl FnMut(Option<&str>, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut start = Vec::new();
    file.by_ref().take(ZIP.len() as u64).read_to_end(&mut start)?;
    if start != ZIP {
        let mut whole = start.chain(file);
        return match start.starts_with(GZIP) {
            true => visit(None, &mut MultiGzDecoder::new(whole)),
            false => visit(None, &mut whole),
        };
    }
    let mut archive = ZipArchive::new(file)?;
    let mut names = Vec::new();
    for index in 0..archive.len() {
        names.push(String::from_utf8_lossy(archive.by_index_raw(index)?.name_raw()).into_owned());
    }
    // The zip of a run has each job twice: whole as `0_build.txt`, and step by step in `build/`.
    let jobs: HashSet<_> = names.iter().filter_map(|name| job_of(name)).collect();
    for (index, name) in names.iter().enumerate() {
        let is_copy = name.split_once('/').is_some_and(|(top, _)| top == "__MACOSX" || jobs.contains(top));
        if !is_copy && !name.ends_with('/') {
            visit(Some(name), &mut archive.by_index(index)?)?;
        }
    }
    Ok(())
}

fn job_of(name: &str) -> Option<&str> {
    let (number, job) = name.strip_suffix(".txt")?.split_once('_')?;
    number.parse::<i64>().is_ok().then_some(job)
}
