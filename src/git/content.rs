//! Reads a file at a commit, and tells text from binary in a way that a stray NUL byte cannot sway.

use anyhow::{Context, Result, bail};

use super::objects::missing;
use super::tree::components;
use super::{Repository, lock};
use crate::config::{MAX_SETTINGS_BYTES, SettingsFile};
use crate::domain::{Blob, BlobKind, DecodedText, SetupError, Sha, size_text};

/// A larger file is not read: it holds more than a model's context.
pub const MAX_FILE_BYTES: u64 = 2 * 1024 * 1024;
const MAX_SYMLINKS: usize = 16;
/// Git takes a file for binary if it has a NUL byte this early.
pub(super) const SNIFF_BYTES: usize = 8000;
const BYTES_PER_STRAY_CONTROL: usize = 16;
/// So many ASCII bytes in a row all but never occur in UTF-16, even in Chinese.
const ASCII_RUN_BYTES: usize = 20;

/// Extensions, and whole names, of files that are text whatever bytes they hold.
pub(super) const TEXT_ENDINGS: &str = "adoc asm astro bash bat bazel bzl c cc cfg cjs clj cljs cmake cmd conf \
    cpp cs cshtml csproj css cts cxx dart dockerfile ejs elm env erb erl ex exs fish fs gemfile gemspec \
    gitattributes gitignore gitmodules go gradle graphql groovy h haml hbs hcl hh hpp hs htaccess htm html \
    ini ipynb j2 java jenkinsfile jinja jl js json json5 jsonc jsp jsx kt kts less lisp lua m makefile md \
    mdx mjs mk ml mm mts nim nix npmrc php phtml pl pm properties proto ps1 psm1 py pyi pyw r rake rakefile \
    rb rego rs rst sass sbt scala scss sh sol sql svelte svg swift tcl tf tfvars toml ts tsx twig txt vb \
    vbs vue xml yaml yml zig zsh";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum FileContent {
    Text(Vec<u8>),
    Binary,
    TooLarge(u64),
    Symlink(String),
    Submodule(Sha),
    Directory,
}

impl Repository {
    /// None if the commit has no such path. Symlinks are not followed.
    pub async fn read(&self, commit: &Sha, path: &str) -> Result<Option<FileContent>> {
        let Some(entry) = self.entry(commit, path).await? else {
            return Ok(None);
        };
        let blob = match entry.kind {
            None => return Ok(Some(FileContent::Directory)),
            Some(BlobKind::Submodule) => return Ok(Some(FileContent::Submodule(entry.id))),
            Some(kind) => self.blob(entry.id, kind).await?,
        };
        let too_large = blob.bytes > MAX_FILE_BYTES;
        let bytes = self
            .beginning(&blob, if too_large { SNIFF_BYTES } else { usize::MAX })
            .await?;
        let is_text = reads_as_text(path, &bytes) || lock(&self.0.shown_as_text).contains(&blob.id);
        Ok(Some(match blob.kind {
            BlobKind::Symlink if !too_large => FileContent::Symlink(decode(&bytes)),
            _ if !is_text => FileContent::Binary,
            _ if too_large => FileContent::TooLarge(blob.bytes),
            _ => FileContent::Text(bytes),
        }))
    }

    /// A text file, a symlink's target or a submodule's pointer, exactly as a diff shows it.
    pub async fn text(&self, commit: &Sha, path: &str) -> Result<Option<String>> {
        Ok(match self.read(commit, path).await? {
            Some(FileContent::Text(bytes)) => Some(decode(&bytes)),
            Some(FileContent::Symlink(target)) => Some(target),
            Some(FileContent::Submodule(commit)) => Some(format!("Subproject commit {commit}\n")),
            _ => None,
        })
    }

    /// A file of settings or instructions, cleaned.
    pub async fn settings_file(&self, commit: &Sha, path: &str) -> Result<Option<String>> {
        Ok(self.decoded_file(commit, path).await?.map(|file| file.text))
    }

    /// The same, for a caller that reports a wrong encoding. Symlinks are followed while they stay in the tree.
    pub async fn decoded_file(&self, commit: &Sha, path: &str) -> Result<Option<SettingsFile>> {
        let Some(blob) = self.follow(commit, path).await? else {
            return Ok(None);
        };
        if blob.bytes > MAX_SETTINGS_BYTES as u64 {
            bail!(SetupError(format!(
                "{path} has {}, and the limit is {}. Shorten it.",
                size_text(blob.bytes),
                size_text(MAX_SETTINGS_BYTES as u64)
            )));
        }
        Ok(Some(SettingsFile::decode(
            path,
            &self.content(&blob.id).await?,
        )))
    }

    async fn follow(&self, commit: &Sha, path: &str) -> Result<Option<Blob>> {
        let mut ahead: Vec<String> = components(path).rev().map(str::to_owned).collect();
        let mut walked: Vec<String> = Vec::new();
        let mut links = 0;
        while let Some(name) = ahead.pop() {
            if name == ".." {
                if walked.pop().is_none() {
                    break;
                }
                continue;
            }
            walked.push(name);
            let Some(entry) = self.entry(commit, &walked.join("/")).await? else {
                break;
            };
            match entry.kind {
                None => {}
                Some(BlobKind::Symlink) if links < MAX_SYMLINKS => {
                    let link = self.blob(entry.id, BlobKind::Symlink).await?;
                    let target = decode(&self.beginning(&link, SNIFF_BYTES).await?);
                    if target.starts_with('/') {
                        break;
                    }
                    links += 1;
                    walked.pop();
                    ahead.extend(components(&target).rev().map(str::to_owned));
                }
                Some(kind) if kind.is_regular() && ahead.is_empty() => {
                    return self.blob(entry.id, kind).await.map(Some);
                }
                Some(_) => break,
            }
        }
        Ok(None)
    }

    pub(super) async fn blob(&self, id: Sha, kind: BlobKind) -> Result<Blob> {
        let bytes = match kind {
            BlobKind::Submodule => 0,
            _ => self
                .sizes(&[&id])
                .await?
                .pop()
                .flatten()
                .with_context(|| missing(&id))?,
        };
        Ok(Blob { id, kind, bytes })
    }
}

/// Whether a file with this name, which begins so, is text.
pub(super) fn reads_as_text(path: &str, bytes: &[u8]) -> bool {
    let ending = path.rsplit(['/', '.']).next().unwrap_or_default();
    let bytes = &bytes[..bytes.len().min(SNIFF_BYTES)];
    !bytes.contains(&0)
        || is_text_with_stray_nuls(bytes)
        || bytes.starts_with(b"#!")
        || (matches!(bytes, [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..])
            && DecodedText::new(bytes).damaged_line().is_none())
        || TEXT_ENDINGS
            .split(' ')
            .any(|known| known.eq_ignore_ascii_case(ending))
}

fn is_text_with_stray_nuls(bytes: &[u8]) -> bool {
    // The last character may have been cut short.
    let utf8 = str::from_utf8(bytes)
        .err()
        .is_none_or(|error| error.error_len().is_none());
    let controls = bytes
        .iter()
        .filter(|byte| byte.is_ascii_control() && !byte.is_ascii_whitespace());
    utf8 && bytes.contains(&b'\n') && controls.count() * BYTES_PER_STRAY_CONTROL <= bytes.len()
}

/// A source file's text, as a diff shows it. Like git's own diffs, it keeps the byte order mark of UTF-8.
pub fn decode(bytes: &[u8]) -> String {
    let is_binary_to_git = bytes[..bytes.len().min(SNIFF_BYTES)].contains(&0);
    match bytes {
        [0xFF, 0xFE, rest @ ..] | [0xFE, 0xFF, rest @ ..] if is_binary_to_git => {
            if has_run_of_ascii(rest) {
                // A false mark would turn a script into Chinese for the reviewers, and it would still run.
                String::from_utf8_lossy(rest).replace('\0', "")
            } else {
                DecodedText::new(bytes).text.into_owned()
            }
        }
        _ => String::from_utf8_lossy(bytes).into_owned(),
    }
}

/// A `0` ends a run, because it is one of the two bytes of every Japanese kana.
fn has_run_of_ascii(bytes: &[u8]) -> bool {
    let ends_run = |byte: &u8| !matches!(byte, b' '..=b'~' | b'\t' | b'\n') || *byte == b'0';
    // In UTF-16, the letters of one script share every second byte.
    let varies = |run: &[u8]| run.iter().step_by(2).any(|byte| *byte != run[0]);
    bytes
        .split(ends_run)
        .any(|run| run.len() >= ASCII_RUN_BYTES && varies(run) && varies(&run[1..]))
}
