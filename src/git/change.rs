//! The change between two commits, streamed from one `git diff-tree` in bounded memory.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::compare::Comparison;
use super::content::{MAX_FILE_BYTES, SNIFF_BYTES, decode, reads_as_text};
use super::process::Output;
use super::size_limits::{MAX_FILES_WITH_LEFT_OUT, SizeCounter};
use super::tree::{MAX_PATH_BYTES, blob_kind, path_text};
use super::{Repository, lock};
use crate::domain::diff::HunkParser;
use crate::domain::names::is_noise_by_name;
use crate::domain::{Blob, BlobKind, Change, ChangedFile, DiffContent, Sha};

/// A whole file on one line, each byte replaced by three, and its sign.
pub(super) const MAX_LINE_BYTES: usize = 3 * MAX_FILE_BYTES as usize + 1;

pub(super) const DIFF_OPTIONS: [&str; 4] = [
    "--unified=3",
    "--no-ext-diff",
    "--no-textconv",
    "--no-color",
];
/// GitLab pairs files that are 30% alike (Gitaly's `CommitDiff`), and a comment must name the same pair.
const LISTING: [&str; 6] = [
    "diff-tree",
    "-r",
    "-z",
    "--raw",
    "--no-abbrev",
    "--find-renames=30%",
];
const LFS_POINTER: &[u8] = b"version https://git-lfs";

impl Repository {
    pub async fn change(&self, base: &Sha, head: &Sha) -> Result<Change> {
        let commits = [base.as_str(), head.as_str()];
        let mut process = self
            .git()
            .spawn(&[&LISTING[..], &DIFF_OPTIONS, &commits].concat())?;
        let mut files = read_listing(&mut process.stdout).await?;
        self.measure(&mut files).await?;
        let mut size_counter = self.size_counter(&files).await?;
        let patches = read_patches(&mut process.stdout, &mut files, &mut size_counter).await?;
        process.finish().await?;
        let expected: usize = files.iter().map(patch_count).sum();
        ensure!(
            patches == expected,
            "git printed {patches} patches where {expected} were expected"
        );
        self.recover_text(&mut files, &mut size_counter).await?;
        files.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(Change {
            base: base.clone(),
            head: head.clone(),
            files: files.into_iter().map(Arc::new).collect(),
        })
    }

    /// The files that differ, without sizes or hunks.
    pub(super) async fn listing(&self, from: &Sha, to: &Sha) -> Result<Vec<ChangedFile>> {
        let mut process = self
            .git()
            .spawn(&[&LISTING[..], &[from.as_str(), to.as_str()]].concat())?;
        let files = read_listing(&mut process.stdout).await?;
        process.finish().await?;
        Ok(files)
    }

    async fn measure(&self, files: &mut [ChangedFile]) -> Result<()> {
        let blobs = files
            .iter_mut()
            .flat_map(|file| file.old.iter_mut().chain(&mut file.new));
        let blobs: Vec<&mut Blob> = blobs
            .filter(|blob| blob.kind != BlobKind::Submodule)
            .collect();
        let ids: Vec<&Sha> = blobs.iter().map(|blob| &blob.id).collect();
        let sizes = self.sizes(&ids).await?;
        for (blob, size) in blobs.into_iter().zip(sizes) {
            blob.bytes = size.unwrap_or(0);
        }
        Ok(())
    }

    /// Git calls a file binary for its size or for one NUL byte. Those that are text are compared here.
    async fn recover_text(
        &self,
        files: &mut [ChangedFile],
        size_counter: &mut SizeCounter,
    ) -> Result<()> {
        let mut comparison = Comparison::new(self)?;
        let mut recovered = Vec::new();
        for file in files {
            if file.content != DiffContent::Binary
                || is_noise_by_name(file)
                || !self.is_text(file).await?
            {
                continue;
            }
            let blobs = || file.old.iter().chain(&file.new);
            if blobs().any(|blob| blob.bytes > MAX_FILE_BYTES) {
                file.content = DiffContent::TooLarge;
                continue;
            }
            let old = self.blob_text(file.old.as_ref()).await?;
            let new = self.blob_text(file.new.as_ref()).await?;
            let (is_left_out, mut fits) = (size_counter.leaves_out(file), true);
            for line in old.lines().chain(new.lines()) {
                fits &= size_counter.admit(line.len(), is_left_out)?;
            }
            if !fits {
                file.content = DiffContent::TooLarge;
                continue;
            }
            lock(&self.0.shown_as_text).extend(blobs().map(|blob| blob.id.clone()));
            comparison.add(&old, &new)?;
            recovered.push(file);
        }
        for (file, hunks) in recovered.into_iter().zip(comparison.hunks().await?) {
            file.content = DiffContent::Text(hunks);
        }
        Ok(())
    }

    /// Whether either version is text. An empty file or a large-file pointer may stand in for anything.
    async fn is_text(&self, file: &ChangedFile) -> Result<bool> {
        for (path, blob) in [(&file.old_path, &file.old), (&file.path, &file.new)] {
            if let Some(blob) = blob
                .as_ref()
                .filter(|blob| blob.kind.is_regular() && blob.bytes > 0)
            {
                let beginning = self.beginning(blob, SNIFF_BYTES).await?;
                if reads_as_text(path, &beginning) && !beginning.starts_with(LFS_POINTER) {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    /// What a diff shows of a blob whose size was checked. A side that does not exist is empty.
    pub(super) async fn blob_text(&self, blob: Option<&Blob>) -> Result<String> {
        Ok(match blob {
            None => String::new(),
            Some(blob) if blob.kind == BlobKind::Submodule => {
                format!("Subproject commit {}\n", blob.id)
            }
            Some(blob) => decode(&self.content(&blob.id).await?),
        })
    }
}

/// Records of `:mode mode id id status`, each followed by one path, or two for a rename.
async fn read_listing(output: &mut Output) -> Result<Vec<ChangedFile>> {
    let (mut files, mut record, mut name) = (Vec::new(), Vec::new(), Vec::new());
    while output.field(0, MAX_PATH_BYTES, &mut record).await? && !record.is_empty() {
        let record = str::from_utf8(&record).context("git's list of changed files is damaged")?;
        let fields: Vec<&str> = record.trim_start_matches(':').split(' ').collect();
        let [old_mode, new_mode, old_id, new_id, status] = fields[..] else {
            bail!("git listed a changed file as {record:?}");
        };
        output.field(0, MAX_PATH_BYTES, &mut name).await?;
        let old_path = path_text(&name);
        if status.starts_with('R') {
            output.field(0, MAX_PATH_BYTES, &mut name).await?;
        }
        let blob = |mode, id| {
            Some(Blob {
                kind: blob_kind(mode)?,
                id: Sha::parse(id)?,
                bytes: 0,
            })
        };
        files.push(ChangedFile {
            old_path,
            path: path_text(&name),
            old: blob(old_mode, old_id),
            new: blob(new_mode, new_id),
            content: DiffContent::Text(Vec::new()),
            since_review: false,
        });
        ensure!(
            files.len() <= MAX_FILES_WITH_LEFT_OUT,
            "the change has more than {MAX_FILES_WITH_LEFT_OUT} files, which is the limit even for files that need no review. Split it."
        );
    }
    Ok(files)
}

/// Git prints a change of type, such as a file that became a symlink, as a deletion and an addition.
fn patch_count(file: &ChangedFile) -> usize {
    match file.kinds() {
        [Some(old), Some(new)] if old != new && !(old.is_regular() && new.is_regular()) => 2,
        _ => 1,
    }
}

/// Patches come in the order of the listing, so the names in their headers need no parsing.
/// Returns how many there were.
async fn read_patches(
    output: &mut Output,
    files: &mut [ChangedFile],
    size_counter: &mut SizeCounter,
) -> Result<usize> {
    let (mut patches, mut line) = (0, Vec::new());
    let mut at_header = output.field(b'\n', MAX_LINE_BYTES, &mut line).await?;
    for file in files {
        let is_left_out = size_counter.leaves_out(file);
        for _ in 0..patch_count(file) {
            patches += usize::from(at_header);
            at_header = false;
            let mut parser = HunkParser::default();
            while output.field(b'\n', MAX_LINE_BYTES, &mut line).await? {
                if line.starts_with(b"diff --git ") {
                    at_header = true;
                    break;
                } else if line.starts_with(b"Binary files ") {
                    file.content = DiffContent::Binary;
                } else if size_counter.admit(line.len(), is_left_out)? {
                    parser.feed(&line);
                } else {
                    file.content = DiffContent::TooLarge;
                }
            }
            if let DiffContent::Text(hunks) = &mut file.content {
                hunks.extend(parser.finish());
            }
        }
    }
    Ok(patches + usize::from(at_header))
}
