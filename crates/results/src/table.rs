//! A step's results as they travel and are stored: blocks of postcard rows, each compressed by itself. So all cores
//! can work on a table, and no buffer holds all of it uncompressed. Codes go by name, so that adding one changes no
//! stored table.

use std::borrow::Cow;
use std::ops::{Deref, DerefMut};

use base64::prelude::{BASE64_STANDARD, Engine};
use rayon::prelude::*;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::{Code, TestResult};

const BLOCK_ROWS: usize = 2048;
/// A table takes at most this many times its size in memory, so that a limit on a request limits that too. One that
/// compresses better is padded.
const MAX_GROWTH: usize = 32;

/// Name, code, seconds and output.
type Row<'a> = (&'a str, &'a str, Option<f64>, &'a str);

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("a table of results is malformed ({0})")]
    Encoding(#[from] postcard::Error),
    #[error("a table of results is damaged ({0})")]
    Compression(#[from] std::io::Error),
    #[error("a table of results would grow more than {MAX_GROWTH} times in memory")]
    TooDense,
}

#[derive(Serialize, Deserialize)]
struct Block<'a> {
    /// Before compression.
    length: usize,
    compressed: &'a [u8],
}

pub fn pack(tests: &[TestResult]) -> Result<Vec<u8>, Error> {
    let compress = |tests: &[TestResult]| {
        let rows: Vec<Row> =
            tests.iter().map(|test| (&*test.name, test.code.into(), test.seconds, &*test.output)).collect();
        let plain = postcard::to_stdvec(&rows)?;
        Ok((plain.len(), zstd::bulk::compress(&plain, 1)?))
    };
    let parts: Vec<_> = tests.par_chunks(BLOCK_ROWS).map(compress).collect::<Result<_, Error>>()?;
    let blocks: Vec<_> = parts.iter().map(|(length, compressed)| Block { length: *length, compressed }).collect();
    let mut packed = postcard::to_stdvec(&(tests.len(), &blocks))?;
    packed.resize(packed.len().max(least_length(tests.len(), &blocks)), 0);
    Ok(packed)
}

pub fn unpack(packed: &[u8]) -> Result<Vec<TestResult>, Error> {
    let (count, blocks): (usize, Vec<Block>) = postcard::from_bytes(packed)?;
    if packed.len() < least_length(count, &blocks) {
        return Err(Error::TooDense);
    }
    expect_count(blocks.len(), count.div_ceil(BLOCK_ROWS))?;
    let blank = TestResult { name: String::new(), code: Code::Unresolved, seconds: None, output: String::new() };
    let mut tests: Vec<_> = rayon::iter::repeat_n(blank, count).with_min_len(BLOCK_ROWS).collect();
    tests.par_chunks_mut(BLOCK_ROWS).zip(blocks).try_for_each(|(tests, block)| block.fill(tests))?;
    Ok(tests)
}

impl Block<'_> {
    fn fill(&self, tests: &mut [TestResult]) -> Result<(), Error> {
        let plain = zstd::bulk::decompress(self.compressed, self.length)?;
        let mut rows = postcard::Deserializer::from_bytes(&plain);
        expect_count(usize::deserialize(&mut rows)?, tests.len())?;
        for test in tests {
            let (name, code, seconds, output) = Row::deserialize(&mut rows)?;
            let code = code.parse().map_err(|_| postcard::Error::DeserializeBadEnum)?;
            *test = TestResult { name: name.to_owned(), code, seconds, output: output.to_owned() };
        }
        Ok(())
    }
}

fn least_length(count: usize, blocks: &[Block]) -> usize {
    let rows = count.saturating_mul(size_of::<TestResult>());
    blocks.iter().map(|block| block.length).fold(rows, usize::saturating_add) / MAX_GROWTH
}

fn expect_count(found: usize, expected: usize) -> Result<(), postcard::Error> {
    if found == expected { Ok(()) } else { Err(postcard::Error::DeserializeBadEncoding) }
}

/// A list of results. Within JSON it is packed, as a string of base64, and it arrives sorted by name.
#[derive(Clone, Debug, Default)]
pub struct Table {
    tests: Vec<TestResult>,
    /// As it arrived, for as long as it is unchanged.
    packed: Option<Vec<u8>>,
}

impl Table {
    pub fn packed(&self) -> Result<Cow<'_, [u8]>, Error> {
        self.packed.as_deref().map_or_else(|| pack(self).map(Cow::Owned), |packed| Ok(packed.into()))
    }
}

impl From<Vec<TestResult>> for Table {
    fn from(tests: Vec<TestResult>) -> Self {
        Self { tests, packed: None }
    }
}

impl PartialEq for Table {
    fn eq(&self, other: &Self) -> bool {
        self.tests == other.tests
    }
}

impl Deref for Table {
    type Target = Vec<TestResult>;

    fn deref(&self) -> &Vec<TestResult> {
        &self.tests
    }
}

impl DerefMut for Table {
    fn deref_mut(&mut self) -> &mut Vec<TestResult> {
        self.packed = None;
        &mut self.tests
    }
}

impl Serialize for Table {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&BASE64_STANDARD.encode(self.packed().map_err(ser::Error::custom)?))
    }
}

impl<'de> Deserialize<'de> for Table {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let packed = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
        let mut table = Self { tests: unpack(&packed).map_err(de::Error::custom)?, packed: Some(packed) };
        // Everything that compares results looks them up by name.
        if !table.is_sorted_by_key(|test| &test.name) {
            table.sort_by(|a, b| a.name.cmp(&b.name));
        }
        Ok(table)
    }
}
