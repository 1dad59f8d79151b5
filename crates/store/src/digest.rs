use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::error::{Error, Fault, within};

/// The most digests that one call of a [`Remote`](crate::Remote) names, and the most chunks in a pack.
pub const MAX_DIGESTS_PER_CALL: usize = 4096;

/// The BLAKE3 hash that names a chunk, a pack or a tree.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Digest([u8; 32]);

impl Digest {
    pub fn of(content: &[u8]) -> Digest {
        Digest(blake3::hash(content).into())
    }

    pub fn from_bytes(bytes: [u8; 32]) -> Digest {
        Digest(bytes)
    }

    pub fn of_reader(reader: impl std::io::Read) -> std::io::Result<Digest> {
        Ok(Digest(blake3::Hasher::new().update_reader(reader)?.finalize().into()))
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl FromStr for Digest {
    type Err = Error;

    fn from_str(text: &str) -> Result<Digest, Error> {
        Ok(Digest(hex::FromHex::from_hex(text).map_err(|_| Fault::BadDigest)?))
    }
}

impl Serialize for Digest {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for Digest {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Digest, D::Error> {
        String::deserialize(deserializer)?.parse().map_err(serde::de::Error::custom)
    }
}

/// Digests for the wire: 32 bytes each.
pub fn encode_digests(digests: &[Digest]) -> Bytes {
    digests.iter().flat_map(|digest| digest.0).collect()
}

/// The inverse of [`encode_digests`], for at most [`MAX_DIGESTS_PER_CALL`].
pub fn decode_digests(bytes: &[u8]) -> Result<Vec<Digest>, Error> {
    let (digests, []) = bytes.as_chunks() else {
        return Err(Fault::BadDigestList(bytes.len()).into());
    };
    within("the list", digests.len(), MAX_DIGESTS_PER_CALL, "digests")?;
    Ok(digests.iter().copied().map(Digest).collect())
}
