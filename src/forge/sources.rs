//! Reads the operator's files from wherever they are kept: a path, a URL or `gitlab:group/project[@ref][:path]`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};

use super::connect;
use super::project::ProjectSource;
use crate::config::{Environment, SettingsFile};
use crate::io::net;

const MAX_FILE_BYTES: usize = 8 << 20;
const MAX_FILES: usize = 1000;
const URL_TIMEOUT: Duration = Duration::from_secs(10);
const PROJECT_TIMEOUT: Duration = Duration::from_mins(1);

/// The files that a directory is searched for.
pub struct SourceKind {
    /// What messages call them.
    pub plural: &'static str,
    pub extension: &'static str,
    /// Whether the file at this path from the directory is read.
    pub is_read: fn(&str) -> bool,
}

#[derive(Clone, Copy)]
pub struct SourceReader<'a> {
    pub http: &'a reqwest::Client,
    pub env: &'a Environment,
}

impl SourceReader<'_> {
    /// One file of up to `limit` bytes. `timeout` is for a URL. The error does not name the place.
    pub async fn file(self, place: &str, timeout: Duration, limit: usize) -> Result<SettingsFile> {
        let bytes = match ProjectSource::parse(place).transpose()? {
            Some(source) => self.project_file(&source, limit).await?,
            None => net::read_place(self.http, place, timeout, limit).await?,
        };
        Ok(SettingsFile::decode(&net::without_secrets(place), &bytes))
    }

    /// The file that `place` names, or those of that kind in the directory that it names. The error names the place.
    pub async fn files(self, kind: &SourceKind, place: &str) -> Result<Vec<SettingsFile>> {
        let files = async {
            let files = match ProjectSource::parse(place).transpose()? {
                Some(source) => self.in_project(kind, &source).await?,
                None if Path::new(place).is_dir() => self.in_directory(kind, place).await?,
                None => vec![self.document(place).await?],
            };
            // A volume that failed to mount is an empty directory, and must not pass for one without rules.
            ensure!(!files.is_empty(), "there is no .{} file", kind.extension);
            Ok(files)
        };
        let name = net::without_secrets(place);
        let unread = || format!("The {} at {name} cannot be read", kind.plural);
        files.await.with_context(unread)
    }

    async fn document(self, place: &str) -> Result<SettingsFile> {
        let read = || self.file(place, URL_TIMEOUT, MAX_FILE_BYTES);
        match read().await {
            // One dropped connection should not cost a whole review.
            Err(_) if net::is_url(place) => read().await,
            result => result,
        }
    }

    async fn in_directory(self, kind: &SourceKind, directory: &str) -> Result<Vec<SettingsFile>> {
        let mut walk = ignore::WalkBuilder::new(directory);
        walk.standard_filters(false)
            .hidden(true)
            .follow_links(true)
            .sort_by_file_path(Path::cmp);
        let mut files = Vec::new();
        for entry in walk.build() {
            let path = entry?.into_path();
            let inside = path.strip_prefix(directory)?.to_string_lossy().into_owned();
            if path.is_file() && (kind.is_read)(&inside) {
                ensure!(
                    files.len() < MAX_FILES,
                    "there are more than {MAX_FILES} .{} files; name a narrower directory",
                    kind.extension
                );
                let path = path.to_string_lossy().into_owned();
                let file = self.document(&path).await;
                files.push(file.context(path)?);
            }
        }
        Ok(files)
    }

    async fn in_project(
        self,
        kind: &SourceKind,
        source: &ProjectSource,
    ) -> Result<Vec<SettingsFile>> {
        let mut files = self.ask_host(source, kind.extension).await?;
        files.retain(|(path, _)| {
            let inside = path.strip_prefix(&source.path).unwrap_or(path);
            inside.is_empty() || (kind.is_read)(inside.trim_start_matches('/'))
        });
        let name = |path: &str| format!("gitlab:{}:{path}", source.project);
        let files = files
            .iter()
            .map(|(path, bytes)| SettingsFile::decode(&name(path), bytes));
        Ok(files.collect())
    }

    async fn project_file(self, source: &ProjectSource, limit: usize) -> Result<Vec<u8>> {
        let no_file = "it names no file. Write it like gitlab:group/project@main:folder/name.toml";
        let extension = Path::new(&source.path).extension().context(no_file)?;
        let files = self.ask_host(source, &extension.to_string_lossy()).await?;
        let mut files = files.into_iter();
        let (_, bytes) = files
            .find(|(path, _)| *path == source.path)
            .context("there is no such file")?;
        ensure!(
            bytes.len() <= limit,
            "it is larger than the limit of {limit} bytes"
        );
        Ok(bytes)
    }

    async fn ask_host(
        self,
        source: &ProjectSource,
        extension: &str,
    ) -> Result<Vec<(String, Vec<u8>)>> {
        let host = connect(self.env, self.http)?;
        let files = tokio::time::timeout(PROJECT_TIMEOUT, host.files(source, extension)).await;
        files.map_err(|_| anyhow!("GitLab did not answer in time"))?
    }
}
