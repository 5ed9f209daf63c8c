//! Reads objects by name through two long-lived `git cat-file` processes.

use anyhow::{Context, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::Mutex;

use super::Repository;
use super::content::MAX_FILE_BYTES;
use super::process::GitProcess;
use crate::domain::{Blob, Sha};

const MAX_HEADER_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Objects {
    sizes: Mutex<Option<GitProcess>>,
    contents: Mutex<Option<GitProcess>>,
}

impl Repository {
    /// None for an object that is not here.
    pub(super) async fn sizes(&self, ids: &[&Sha]) -> Result<Vec<Option<u64>>> {
        let answers = self.cat_file(ids, None).await?;
        Ok(answers
            .into_iter()
            .map(|answer| answer.map(|(size, _)| size))
            .collect())
    }

    /// The first `limit` bytes of each. Git still sends the whole, so the caller has checked the sizes.
    pub(super) async fn contents(&self, ids: &[&Sha], limit: usize) -> Result<Vec<Vec<u8>>> {
        let answers = self.cat_file(ids, Some(limit)).await?.into_iter().zip(ids);
        answers
            .map(|(answer, id)| Ok(answer.with_context(|| missing(id))?.1))
            .collect()
    }

    pub(super) async fn content(&self, id: &Sha) -> Result<Vec<u8>> {
        Ok(self
            .contents(&[id], usize::MAX)
            .await?
            .pop()
            .unwrap_or_default())
    }

    /// The first `limit` bytes of a blob of any size.
    pub(super) async fn beginning(&self, blob: &Blob, limit: usize) -> Result<Vec<u8>> {
        if blob.bytes <= MAX_FILE_BYTES {
            return Ok(self
                .contents(&[&blob.id], limit)
                .await?
                .pop()
                .unwrap_or_default());
        }
        let mut process = self.git().spawn(&["cat-file", "blob", blob.id.as_str()])?;
        let mut bytes = Vec::new();
        (&mut process.stdout.0)
            .take(limit as u64)
            .read_to_end(&mut bytes)
            .await?;
        Ok(bytes)
    }

    async fn cat_file(
        &self,
        ids: &[&Sha],
        content_limit: Option<usize>,
    ) -> Result<Vec<Option<(u64, Vec<u8>)>>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let (slot, mode) = match content_limit {
            Some(_) => (&self.0.objects.contents, "--batch=%(objectsize)"),
            None => (&self.0.objects.sizes, "--batch-check=%(objectsize)"),
        };
        let mut slot = slot.lock().await;
        // Taken out, so that a call that fails or is dropped leaves no half-read answer for the next.
        let mut process = match slot.take() {
            Some(process) => process,
            None => self.git().spawn(&["cat-file", mode])?,
        };
        let questions: String = ids.iter().flat_map(|id| [id.as_str(), "\n"]).collect();
        let write = async { Ok(process.stdin.write_all(questions.as_bytes()).await?) };
        let read = async {
            let (mut answers, mut header) = (Vec::with_capacity(ids.len()), Vec::new());
            for _ in ids {
                let answered = process
                    .stdout
                    .field(b'\n', MAX_HEADER_BYTES, &mut header)
                    .await?;
                anyhow::ensure!(answered, "git cat-file stopped");
                let size: Option<u64> = String::from_utf8_lossy(&header).parse().ok();
                let mut content = Vec::new();
                if let (Some(size), Some(limit)) = (size, content_limit) {
                    let length = usize::try_from(size)?;
                    content = process.stdout.bytes(length + 1, limit.min(length)).await?;
                }
                answers.push(size.map(|size| (size, content)));
            }
            Ok(answers)
        };
        match tokio::try_join!(write, read) {
            Ok(((), answers)) => {
                *slot = Some(process);
                Ok(answers)
            }
            Err(error) => Err(process.finish().await.err().unwrap_or(error)),
        }
    }
}

pub(super) fn missing(id: &Sha) -> String {
    format!("git object {id} is not in this repository")
}
