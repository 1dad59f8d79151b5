//! Batches of compressed chunks. Numbers are little-endian.
//!
//! ```text
//! pack   = "LSP1" count:u32 record*
//! record = digest:32 length:u32 zstd-frame
//! ```
//!
//! A record stands alone, so the server answers a request by joining stored records.

use std::ops::Range;

use bytes::{Buf, BufMut, Bytes, TryGetError};
use zstd::bulk::{Compressor, Decompressor};

use crate::error::{Error, Fault, Result, within};
use crate::tree::CHUNK_BYTES;
use crate::{Digest, MAX_DIGESTS_PER_CALL};

const MAGIC: &[u8] = b"LSP1";
pub(crate) const HEADER_BYTES: usize = MAGIC.len() + 4;
const ZSTD_LEVEL: i32 = 1;

/// The most that a pack's chunks hold, uncompressed. The allocator keeps a few packs' worth for each thread that has
/// handled one, so this sets the memory of both sides.
const MAX_CONTENT_BYTES: usize = 4 << 20;

/// The largest pack: 4 MiB of chunks that don't compress, and their framing.
pub const MAX_PACK_BYTES: usize = (4 << 20) + (512 << 10);

/// Cuts `chunks` into runs that each fit one pack.
pub(crate) fn batches<T>(mut chunks: &[T], length: impl Fn(&T) -> usize) -> Vec<&[T]> {
    let mut batches = Vec::new();
    while !chunks.is_empty() {
        let mut total = 0;
        let fitting = chunks.iter().take(MAX_DIGESTS_PER_CALL).take_while(|chunk| {
            total += length(chunk);
            total <= MAX_CONTENT_BYTES
        });
        let (batch, rest) = chunks.split_at(fitting.count());
        batches.push(batch);
        chunks = rest;
    }
    batches
}

/// The start of a pack of `count` records.
pub(crate) fn header(count: usize) -> Vec<u8> {
    [MAGIC, &(count as u32).to_le_bytes()].concat()
}

pub(crate) struct Writer {
    pack: Vec<u8>,
    frame: Vec<u8>,
    compressor: Compressor<'static>,
}

impl Writer {
    pub fn new(count: usize) -> Result<Writer> {
        let compressor = Compressor::new(ZSTD_LEVEL).map_err(Fault::Zstd)?;
        let mut pack = header(count);
        pack.reserve_exact(MAX_PACK_BYTES - HEADER_BYTES);
        Ok(Writer { pack, frame: Vec::with_capacity(zstd::compress_bound(CHUNK_BYTES)), compressor })
    }

    pub fn add(&mut self, digest: Digest, content: &[u8]) -> Result<()> {
        self.frame.clear();
        self.compressor.compress_to_buffer(content, &mut self.frame).map_err(Fault::Zstd)?;
        self.pack.put_slice(digest.as_bytes());
        self.pack.put_u32_le(self.frame.len() as u32);
        self.pack.put_slice(&self.frame);
        Ok(())
    }

    pub fn finish(self) -> Bytes {
        self.pack.into()
    }
}

/// A chunk whose content matches its digest.
pub(crate) struct Record<'a> {
    pub digest: Digest,
    pub content: &'a [u8],
    /// Where the whole record lies in its pack.
    pub range: Range<usize>,
}

/// Reads a pack that may be damaged or hostile.
pub(crate) struct Reader<'a> {
    pack_bytes: usize,
    rest: &'a [u8],
    records_left: usize,
    content_bytes: usize,
    content: Vec<u8>,
    decompressor: Decompressor<'static>,
}

impl<'a> Reader<'a> {
    pub fn new(pack: &'a [u8]) -> Result<Reader<'a>> {
        within("the pack", pack.len(), MAX_PACK_BYTES, "bytes")?;
        let mut rest =
            pack.strip_prefix(MAGIC).ok_or_else(|| invalid("it is not in a format that this version reads"))?;
        let records_left = rest.try_get_u32_le().map_err(cut_short)? as usize;
        within("the pack", records_left, MAX_DIGESTS_PER_CALL, "chunks")?;
        Ok(Reader {
            pack_bytes: pack.len(),
            rest,
            records_left,
            content_bytes: 0,
            // zstd writes no further than this capacity, whatever a frame claims.
            content: Vec::with_capacity(CHUNK_BYTES),
            decompressor: Decompressor::new().map_err(Fault::Zstd)?,
        })
    }

    pub fn next(&mut self) -> Result<Option<Record<'_>>> {
        if self.records_left == 0 {
            return if self.rest.is_empty() { Ok(None) } else { Err(invalid("it goes on after its last chunk")) };
        }
        self.records_left -= 1;
        let start = self.pack_bytes - self.rest.len();
        let mut digest = [0; 32];
        self.rest.try_copy_to_slice(&mut digest).map_err(cut_short)?;
        let digest = Digest::from_bytes(digest);
        let length = self.rest.try_get_u32_le().map_err(cut_short)? as usize;
        let frame = self.rest.split_off(..length).ok_or_else(|| invalid(CUT_SHORT))?;

        self.content.clear();
        self.decompressor
            .decompress_to_buffer(frame, &mut self.content)
            .map_err(|cause| invalid(format!("chunk {digest} does not decompress to 1 MiB or less: {cause}")))?;
        if Digest::of(&self.content) != digest {
            return Err(invalid(format!("chunk {digest} does not match its digest")));
        }
        // A stored record with padding would push honest requests for it past the size of a pack.
        if frame.len() > zstd::compress_bound(self.content.len()) {
            return Err(invalid(format!("chunk {digest} is padded")));
        }
        self.content_bytes += self.content.len();
        within("the pack's content", self.content_bytes, MAX_CONTENT_BYTES, "bytes")?;
        Ok(Some(Record { digest, content: &self.content, range: start..self.pack_bytes - self.rest.len() }))
    }
}

const CUT_SHORT: &str = "it is cut short";

fn cut_short(_: TryGetError) -> Error {
    invalid(CUT_SHORT)
}

pub(crate) fn invalid(reason: impl Into<String>) -> Error {
    Fault::BadPack(reason.into()).into()
}
