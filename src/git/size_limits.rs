//! The limits of a change. They apply to the files that are reviewed, and a file that is left out counts for nothing.

use std::collections::HashSet;
use std::sync::Arc;

use anyhow::{Result, bail, ensure};

use super::Repository;
use crate::domain::names::{always_reviewed, is_noise_by_name};
use crate::domain::{ChangedFile, Globs, SetupError, Sha, size_text};

const MAX_FILES: usize = 20_000;
pub(super) const MAX_FILES_WITH_LEFT_OUT: usize = 200_000;
const MAX_DIFF_BYTES: usize = 128 << 20;
const MAX_DIFF_LINES: usize = 2_100_000;
/// Past this much memory, the diffs of left-out files are not kept: nobody is asked to read them.
const MAX_LEFT_OUT_BYTES: usize = 4 << 20;
/// What a line takes in memory beside its text.
const LINE_OVERHEAD: usize = 64;
/// Below this total size, reading a whole change is quicker than finding the files to leave out.
const SMALL_CHANGE_BYTES: u64 = 1 << 20;

/// What the target branch and the operator leave out of a review.
pub(super) struct LeftOutFiles {
    target: Sha,
    ignore: Globs,
}

/// How much of the diff has been read so far.
#[derive(Default)]
pub(super) struct SizeCounter {
    left_out: HashSet<String>,
    left_out_bytes: usize,
    bytes: usize,
    lines: usize,
    /// What to do past a limit.
    advice: String,
}

fn size(file: &ChangedFile) -> u64 {
    let blobs = file.old.iter().chain(&file.new);
    blobs.map(|blob| blob.bytes).max().unwrap_or(0)
}

impl Repository {
    /// The same repository, whose changes count neither ignored files nor those that `target` declares generated.
    pub fn leaving_out(&self, target: &Sha, ignore: &[String]) -> Result<Self, SetupError> {
        let files = LeftOutFiles {
            target: target.clone(),
            ignore: Globs::new(ignore).map_err(SetupError)?,
        };
        Ok(Self(Arc::clone(&self.0), Some(Arc::new(files))))
    }

    /// For files whose sizes are known.
    pub(super) async fn size_counter(&self, files: &[ChangedFile]) -> Result<SizeCounter> {
        let (mut left_out, mut reviewed): (Vec<_>, Vec<_>) =
            files.iter().partition(|file| is_noise_by_name(file));
        let bytes: u64 = reviewed.iter().map(|file| size(file)).sum();
        if let Some(LeftOutFiles { target, ignore }) = self.1.as_deref()
            && (bytes > SMALL_CHANGE_BYTES || reviewed.len() > MAX_FILES)
        {
            let is_ignored = |file: &ChangedFile| file.paths().all(|path| ignore.matches(path));
            left_out
                .extend(reviewed.extract_if(.., |file| is_ignored(file) && !always_reviewed(file)));
            let generated = self.generated_files(target, &reviewed).await?;
            left_out.extend(reviewed.extract_if(.., |file| {
                generated.contains_key(&file.path) && !always_reviewed(file)
            }));
        }
        let cure = "Split the change, or add the files that need no review to review.ignore.";
        ensure!(
            reviewed.len() <= MAX_FILES,
            "the change has {} files to review, and the limit is {MAX_FILES}. {cure}",
            reviewed.len()
        );
        let largest = reviewed.into_iter().max_by_key(|file| size(file));
        let largest = largest.map(|file| {
            format!(
                "The largest is {}, with {}.",
                file.path,
                size_text(size(file))
            )
        });
        Ok(SizeCounter {
            left_out: left_out.into_iter().map(|file| file.path.clone()).collect(),
            advice: format!("{} {cure}", largest.unwrap_or_default()),
            ..SizeCounter::default()
        })
    }
}

impl SizeCounter {
    pub fn leaves_out(&self, file: &ChangedFile) -> bool {
        self.left_out.contains(&file.path)
    }

    /// Whether a line is to be kept.
    pub fn admit(&mut self, bytes: usize, is_left_out: bool) -> Result<bool> {
        if is_left_out {
            self.left_out_bytes += bytes + LINE_OVERHEAD;
            return Ok(self.left_out_bytes <= MAX_LEFT_OUT_BYTES);
        }
        self.bytes += bytes;
        self.lines += 1;
        let limit = if self.lines > MAX_DIFF_LINES {
            format!("{MAX_DIFF_LINES} lines")
        } else if self.bytes > MAX_DIFF_BYTES {
            size_text(MAX_DIFF_BYTES as u64)
        } else {
            return Ok(true);
        };
        bail!(
            "the diff of the files to review is over the limit of {limit}. {}",
            self.advice
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::DiffContent;
    use crate::git::tests::{Project, put};

    #[test]
    fn the_message_names_the_limit_that_was_passed() {
        for (line_bytes, limit) in [(8, "2100000 lines"), (1 << 20, "128 MiB")] {
            let mut size_counter = SizeCounter::default();
            let mut answers = std::iter::repeat_with(|| size_counter.admit(line_bytes, false));
            let error = answers.find_map(Result::err).unwrap();
            assert!(error.to_string().contains(limit), "{error}");
        }
    }

    #[tokio::test]
    async fn large_files_that_are_left_out_are_not_kept() {
        let table = |number: usize| format!("{number}{}\n", "x".repeat(16)).repeat(55_000);
        let before = [put(".gitattributes", "made/** linguist-generated\n")];
        let paths = ["data/a.csv", "data/migrations/1.sql", "made/b.csv", "z.csv"];
        let after = Vec::from_iter((paths.iter().enumerate()).map(|(n, path)| put(path, table(n))));
        let project = Project::new();
        let (repository, whole) = project.change(&before, &after).await;
        let repository = repository
            .leaving_out(&whole.base, &["data/**".to_owned()])
            .unwrap();
        let change = repository.change(&whole.base, &whole.head).await.unwrap();
        let is_kept = |path| change.file(path).unwrap().content != DiffContent::TooLarge;
        assert_eq!(paths.map(is_kept), [false, true, false, true]);
    }
}
