//! Content-addressed file trees, for toolchains and artifacts.
//!
//! A file is cut into 1 MiB chunks, each named by its BLAKE3 [`Digest`]. A [`Tree`] lists names, modes and chunks, and
//! is named by the digest of that manifest. Chunks travel compressed, in packs, and whoever receives one verifies it.
//!
//! - The server keeps packs and manifests in a [`Depot`].
//! - A worker reaches the server through a [`Remote`]. It copies artifacts with [`upload`] and [`download`], and keeps
//!   toolchains in a [`Cache`], from which it installs them as hard links.

mod artifact;
mod cache;
mod depot;
mod digest;
mod error;
mod namespace;
mod pack;
mod transfer;
mod tree;

pub use artifact::{Owner, download, upload};
pub use cache::{Cache, Users};
pub use depot::{Depot, Location, Object, ObjectId};
pub use digest::{Digest, MAX_DIGESTS_PER_CALL, decode_digests, encode_digests};
pub use error::Error;
pub use pack::MAX_PACK_BYTES;
pub use transfer::{Pick, Progress, Remote, RemoteError, Transfer};
pub use tree::{MAX_MANIFEST_BYTES, Tree};
