//! A step's results as they are stored: three columns, each compressed by itself, so that a view of many runs reads
//! only what it shows. Names are numbers in a [`Catalogue`].

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::table::Error;
use crate::{Catalogue, Code, TestResult};

const OUTPUTS_IN_A_BLOCK: usize = 2048;

/// A code is stored as its place here, so a new one goes at the end.
const CODES: [Code; 11] = [
    Code::Pass,
    Code::FlakyPass,
    Code::Fixed,
    Code::Xfail,
    Code::Unsupported,
    Code::Skipped,
    Code::Excluded,
    Code::Fail,
    Code::Xpass,
    Code::Timeout,
    Code::Unresolved,
];

pub struct Sheet {
    pub verdicts: Vec<u8>,
    pub durations: Vec<u8>,
    pub outputs: Vec<u8>,
}

/// Which tests there were, in the order of their names, and how each ended.
#[derive(Default, Serialize, Deserialize)]
pub struct Verdicts {
    /// Each is a first number and a length. One with no number is of that many `strangers`.
    stretches: Vec<(Option<usize>, usize)>,
    codes: Vec<u8>,
    /// The names that the catalogue lacked.
    strangers: Vec<String>,
}

/// Milliseconds to three digits: all the high bytes, and then the low ones, which compress far worse.
pub struct Durations(Vec<u8>);

impl Sheet {
    /// `numbers` are the tests' own in their suite's catalogue.
    pub fn pack(tests: &[TestResult], numbers: &[Option<usize>]) -> Result<Self, Error> {
        let mut verdicts = Verdicts::default();
        for (test, &number) in tests.iter().zip(numbers) {
            match verdicts.stretches.last_mut() {
                Some((first, length)) if first.map(|first| first + *length) == number => *length += 1,
                _ => verdicts.stretches.push((number, 1)),
            }
            verdicts.strangers.extend(number.is_none().then(|| test.name.clone()));
            verdicts.codes.extend((0..).zip(CODES).find(|(_, code)| *code == test.code).map(|(place, _)| place));
        }
        let (high, low): (Vec<u8>, Vec<u8>) =
            tests.iter().map(|test| <(u8, u8)>::from(round(test.seconds).to_be_bytes())).unzip();
        let block = |tests: &[TestResult]| {
            deflate(&postcard::to_stdvec(&Vec::from_iter(tests.iter().map(|test| test.output.as_str())))?)
        };
        let blocks: Vec<_> = tests.par_chunks(OUTPUTS_IN_A_BLOCK).map(block).collect::<Result<_, Error>>()?;
        Ok(Self {
            verdicts: deflate(&postcard::to_stdvec(&verdicts)?)?,
            // Two frames, so that each has a table of its own.
            durations: [deflate(&high)?, deflate(&low)?].concat(),
            outputs: postcard::to_stdvec(&blocks)?,
        })
    }

    pub fn unpack(&self, catalogue: &mut Catalogue) -> Result<Vec<TestResult>, Error> {
        let (rows, durations) = (Verdicts::read(&self.verdicts)?.rows(catalogue), Durations::read(&self.durations)?);
        let blocks: Vec<&[u8]> = postcard::from_bytes(&self.outputs)?;
        let blank = TestResult { name: String::new(), code: Code::Unresolved, seconds: None, output: String::new() };
        let mut tests = vec![blank; rows.len()];
        let fill = |(index, (tests, block)): (usize, (&mut [TestResult], &[u8]))| {
            let outputs: Vec<String> = postcard::from_bytes(&inflate(block)?)?;
            for ((test, output), row) in tests.iter_mut().zip(outputs).zip(index * OUTPUTS_IN_A_BLOCK..) {
                let (name, code) = (catalogue.name(rows[row].0).to_owned(), rows[row].1);
                *test = TestResult { name, code, seconds: durations.seconds(row), output };
            }
            Ok::<_, Error>(())
        };
        tests.par_chunks_mut(OUTPUTS_IN_A_BLOCK).zip(blocks).enumerate().try_for_each(fill)?;
        Ok(tests)
    }
}

impl Verdicts {
    pub fn read(column: &[u8]) -> Result<Self, Error> {
        Ok(postcard::from_bytes(&inflate(column)?)?)
    }

    /// Each test's number and code. The catalogue has to have been read after the sheet was.
    pub fn rows(&self, catalogue: &mut Catalogue) -> Vec<(usize, Code)> {
        let (mut strangers, mut numbers) = (catalogue.adopt(&self.strangers).into_iter(), Vec::new());
        for &(first, length) in &self.stretches {
            match first {
                Some(first) => numbers.extend(first..first + length),
                None => numbers.extend(strangers.by_ref().take(length)),
            }
        }
        numbers.into_iter().zip(self.codes.iter().map(|place| code(*place))).collect()
    }

    /// The row and code of one of the catalogue's tests. Of several results, it is the first failure.
    pub fn find(&self, number: usize) -> Option<(usize, Code)> {
        let mut start = 0;
        let row = |&(first, length): &(Option<usize>, usize)| {
            start += length;
            let row = start - length + number.checked_sub(first?).filter(|offset| *offset < length)?;
            Some((row, code(*self.codes.get(row)?)))
        };
        self.stretches.iter().filter_map(row).min_by_key(|(_, code)| !code.is_failure())
    }
}

impl Durations {
    pub fn read(column: &[u8]) -> Result<Self, Error> {
        Ok(Self(zstd::decode_all(column)?))
    }

    pub fn seconds(&self, row: usize) -> Option<f64> {
        let rounded = u16::from_be_bytes([*self.0.get(row)?, *self.0.get(self.0.len() / 2 + row)?]).checked_sub(1)?;
        let exponent = rounded.saturating_sub(100) / 900;
        Some(f64::from(rounded - 900 * exponent) * 10_f64.powi(exponent.into()) / 1000.0)
    }
}

/// Zero for none. Then come 0 to 999 ms, and 900 values for each further power of ten.
fn round(seconds: Option<f64>) -> u16 {
    let Some(seconds) = seconds.filter(|seconds| (0.0..1e9).contains(seconds)) else { return 0 };
    let (mut digits, mut exponent) = (seconds * 1000.0, 0);
    while digits >= 999.5 {
        (digits, exponent) = (digits / 10.0, exponent + 1);
    }
    1 + 900 * exponent + digits.round() as u16
}

fn code(place: u8) -> Code {
    CODES.get(usize::from(place)).copied().unwrap_or(Code::Unresolved)
}

pub(crate) fn deflate(plain: &[u8]) -> Result<Vec<u8>, Error> {
    Ok(zstd::bulk::compress(plain, 1)?)
}

pub(crate) fn inflate(frame: &[u8]) -> Result<Vec<u8>, Error> {
    let length = zstd::zstd_safe::get_frame_content_size(frame).ok().flatten().unwrap_or_default();
    Ok(zstd::bulk::decompress(frame, length as usize)?)
}
