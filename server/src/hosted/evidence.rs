//! Fetches what a job on GitHub's runners has left: its log, its records and its reports.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Seek};

use anyhow::Result;
use bytesize::ByteSize;
use lockstep_protocol::{AttemptId, Facts, MAX_LOG_CHUNK_BYTES, MAX_REPORT_BYTES, RECORD_ARTIFACTS, Record};
use lockstep_results::{Saved, StepResults, for_each_file, open_saved, read_log, without_timestamp};
use tokio::task::spawn_blocking;

use super::log::Marks;
use super::{Reader, passes};
use crate::github::{Artifact, WorkflowJob};
use crate::logs;
use crate::policy::{Actions, any_matches};

const LINE_BYTES: u64 = 1 << 20;
const ARTIFACT_LIMIT: ByteSize = ByteSize::b(MAX_REPORT_BYTES as u64);

/// Up to a chunk of whole lines, without their timestamps.
fn next_chunk(log: &mut BufReader<File>, marks: &mut Marks) -> std::io::Result<Vec<u8>> {
    let (mut chunk, mut line) = (Vec::new(), Vec::new());
    // Bytes that are not UTF-8 take three times the room once they are replaced.
    while chunk.len() + 3 * LINE_BYTES as usize <= MAX_LOG_CHUNK_BYTES
        && log.by_ref().take(LINE_BYTES).read_until(b'\n', &mut line)? > 0
    {
        let text = String::from_utf8_lossy(&line);
        let text = without_timestamp(text.trim_start_matches('\u{feff}'));
        marks.read(text.trim_end_matches(['\r', '\n']));
        chunk.extend(text.as_bytes());
        line.clear();
    }
    Ok(chunk)
}

impl Reader<'_> {
    /// It is safe to repeat.
    pub async fn store_log(&self, attempt: AttemptId, file: File) -> Result<(File, Marks)> {
        let (mut log, mut marks, mut offset) = (BufReader::new(file), Marks::default(), 0);
        loop {
            let chunk;
            (chunk, log, marks) =
                spawn_blocking(move || next_chunk(&mut log, &mut marks).map(|chunk| (chunk, log, marks))).await??;
            if chunk.is_empty() {
                log.rewind()?;
                return Ok((log.into_inner(), marks));
            }
            let frame = zstd::bulk::compress(&chunk, 1)?;
            logs::store(self.service, attempt, offset, frame.into(), false)
                .await
                .map_err(|error| anyhow::Error::msg(error.message))?;
            offset += i64::try_from(chunk.len())?;
        }
    }

    /// Those that the log names, in its order and with their texts. There are none if one has not arrived.
    pub async fn records(&self, job: &WorkflowJob, marks: &Marks) -> Result<Option<Vec<Record>>> {
        let (mut records, mut artifacts) = (Vec::new(), None);
        for (id, named) in &marks.records {
            let mut record = loop {
                if let Some(record) = passes::find_record(self.service, self.repository.id, job.run_id, id).await? {
                    break record;
                }
                if artifacts.is_none() {
                    let mut all = self.site.artifacts(job.run_id).await?;
                    all.retain(|artifact| artifact.name.starts_with(RECORD_ARTIFACTS));
                    all.sort_by_key(|artifact| marks.artifacts.contains(&artifact.id));
                    artifacts = Some(all);
                }
                let Some(artifact) = artifacts.as_mut().and_then(Vec::pop) else { return Ok(None) };
                self.collect(job, &artifact).await?;
            };
            for (index, text) in record.texts().into_iter().enumerate() {
                *text = named.texts.get(&index).map(|lines| lines.join("\n")).unwrap_or_default();
            }
            records.push(record);
        }
        Ok(Some(records))
    }

    async fn collect(&self, job: &WorkflowJob, artifact: &Artifact) -> Result<()> {
        let read = |_: &str, file: &mut dyn Read| serde_json::from_reader::<_, Record>(BufReader::new(file)).ok();
        // Only a job with a pass can have stored a toolchain.
        for record in
            self.unpack(artifact, read).await?.iter().filter(|record| matches!(record.facts, Facts::Tests { .. }))
        {
            passes::store_record(self.service, self.repository.id, job.run_id, record).await?;
        }
        Ok(())
    }

    /// For a job with no record: what its log and its own artifacts say of tests.
    pub async fn printed_results(
        &self,
        job: &WorkflowJob,
        log: File,
        marks: &Marks,
        actions: &Actions,
    ) -> Result<Option<StepResults>> {
        let mut reports = Vec::new();
        let artifacts = if marks.artifacts.is_empty() { Vec::new() } else { self.site.artifacts(job.run_id).await? };
        for artifact in
            artifacts.iter().filter(|it| marks.artifacts.contains(&it.id) && any_matches(&actions.reports, &it.name))
        {
            let read = |name: &str, file: &mut dyn Read| match open_saved(file) {
                Ok(Saved::Report(report @ Ok(_))) => Some((name.to_owned(), report)),
                _ => None,
            };
            reports.extend(self.unpack(artifact, read).await?);
        }
        let unreadable =
            |error: std::io::Error| Some(StepResults { incomplete: Some(error.to_string()), ..StepResults::default() });
        Ok(spawn_blocking(move || read_log(BufReader::new(log), reports).unwrap_or_else(unreadable)).await?)
    }

    /// An artifact that has expired, is too large or is damaged has nothing.
    async fn unpack<T: Send + 'static>(
        &self,
        artifact: &Artifact,
        read: fn(&str, &mut dyn Read) -> Option<T>,
    ) -> Result<Vec<T>> {
        if artifact.size_in_bytes > ARTIFACT_LIMIT.as_u64() {
            return Ok(Vec::new());
        }
        let Some(zip) = self.site.artifact(artifact.id, &self.service.config.data, ARTIFACT_LIMIT).await? else {
            return Ok(Vec::new());
        };
        let unpack = move || {
            let (mut found, mut left) = (Vec::new(), ARTIFACT_LIMIT.as_u64());
            let unpacked = for_each_file(zip, |name, file| {
                let mut file = file.take(left);
                found.extend(read(name.unwrap_or_default(), &mut file));
                left = file.limit();
                Ok(())
            });
            if unpacked.is_ok() && left > 0 { found } else { Vec::new() }
        };
        Ok(spawn_blocking(unpack).await?)
    }
}
