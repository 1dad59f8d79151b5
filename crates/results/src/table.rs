//! A step's results as they travel and are stored: a postcard list of name, code, seconds and output. It is several
//! times faster than JSON. Codes go by name, so that adding one changes no stored table.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Deserializer, Serializer, de, ser};

use crate::TestResult;

pub use postcard::Error;

pub fn encode(tests: &[TestResult]) -> Result<Vec<u8>, Error> {
    let rows: Vec<(&str, &str, _, &str)> =
        tests.iter().map(|test| (&*test.name, test.code.into(), test.seconds, &*test.output)).collect();
    postcard::to_stdvec(&rows)
}

pub fn decode(table: &[u8]) -> Result<Vec<TestResult>, Error> {
    let rows: Vec<(String, &str, Option<f64>, String)> = postcard::from_bytes(table)?;
    let test = |(name, code, seconds, output): (_, &str, _, _)| {
        Ok(TestResult { name, code: code.parse().map_err(|_| Error::DeserializeBadEnum)?, seconds, output })
    };
    rows.into_iter().map(test).collect()
}

/// Within JSON, a table is a string of base64.
pub(crate) fn serialize<S: Serializer>(tests: &[TestResult], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&BASE64_STANDARD.encode(encode(tests).map_err(ser::Error::custom)?))
}

pub(crate) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<TestResult>, D::Error> {
    let table = BASE64_STANDARD.decode(String::deserialize(deserializer)?).map_err(de::Error::custom)?;
    decode(&table).map_err(de::Error::custom)
}
