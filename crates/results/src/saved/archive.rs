//! The files inside a gzip or a zip, and the jobs inside what `gh run view --log` prints.

use std::collections::HashSet;
use std::io::{self, BufRead, BufReader, Read, Seek};

use flate2::read::MultiGzDecoder;
use zip::ZipArchive;

const GZIP: &[u8] = b"\x1f\x8b";
const ZIP: &[u8] = b"PK\x03\x04";
const LINE_BYTES: u64 = 1 << 20;

/// Visits each file of a zip and each job of `gh`'s with its name, and any other file, unpacked, with none.
pub fn for_each_file(
    mut file: impl Read + Seek,
    mut visit: impl FnMut(Option<&str>, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut start = Vec::new();
    file.by_ref().take(ZIP.len() as u64).read_to_end(&mut start)?;
    if start != ZIP {
        let whole = start.chain(file);
        return match start.starts_with(GZIP) {
            true => for_each_job(MultiGzDecoder::new(whole), visit),
            false => for_each_job(whole, visit),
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

fn for_each_job(
    file: impl Read,
    mut visit: impl FnMut(Option<&str>, &mut dyn Read) -> io::Result<()>,
) -> io::Result<()> {
    let mut lines =
        JobLines { file: BufReader::new(file), job: String::new(), line: Vec::new(), text: io::Cursor::default() };
    lines.advance()?;
    if split_prefix(&lines.line).is_none() {
        return visit(None, &mut lines.line.chain(lines.file));
    }
    while let Some((job, _)) = split_prefix(&lines.line) {
        lines.job = job.to_owned();
        visit(Some(&lines.job.clone()), &mut lines)?;
        io::copy(&mut lines, &mut io::sink())?;
    }
    Ok(())
}

/// `gh` puts the job's name and the step's, each with a tab, in front of a line's timestamp.
fn split_prefix(line: &[u8]) -> Option<(&str, &[u8])> {
    let [job, _, text] = Vec::from_iter(line.splitn(3, |byte| *byte == b'\t')).try_into().ok()?;
    let text = text.strip_prefix(crate::BYTE_ORDER_MARK.as_bytes()).unwrap_or(text);
    let start = str::from_utf8(text.get(..20)?).ok()?;
    (crate::without_timestamp(start) != start)
        .then_some((str::from_utf8(job).ok()?.trim_start_matches('\u{feff}'), text))
}

/// Reads one job's lines, without that prefix.
struct JobLines<R> {
    file: BufReader<R>,
    job: String,
    /// The next one, which may be another job's.
    line: Vec<u8>,
    text: io::Cursor<Vec<u8>>,
}

impl<R: Read> JobLines<R> {
    fn advance(&mut self) -> io::Result<()> {
        self.line.clear();
        self.file.by_ref().take(LINE_BYTES).read_until(b'\n', &mut self.line).map(drop)
    }
}

impl<R: Read> Read for JobLines<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.text.fill_buf()?.is_empty() {
            self.text = io::Cursor::new(match split_prefix(&self.line) {
                Some((job, _)) if job != self.job => return Ok(0),
                Some((_, text)) => text.to_vec(),
                None => self.line.clone(),
            });
            self.advance()?;
        }
        self.text.read(buffer)
    }
}
