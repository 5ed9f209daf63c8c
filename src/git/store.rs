//! The private bare repository of one run. It is written by hand, which saves a process and git's templates.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::TempDir;

use super::content::MAX_FILE_BYTES;
use super::process::Git;
use crate::config::Environment;
use crate::domain::Sha;

pub(super) struct ObjectStore {
    directory: TempDir,
    pub objects: PathBuf,
    git: Git,
}

impl ObjectStore {
    /// With `kept_objects`, objects live there. References and locks never do, so runs can share it.
    pub fn create(scratch: &Path, kept_objects: Option<&Path>, env: &Environment) -> Result<Self> {
        let create = || -> std::io::Result<TempDir> {
            fs::create_dir_all(scratch)?;
            let directory = TempDir::with_prefix_in("git-", std::path::absolute(scratch)?)?;
            for name in ["objects/info", "objects/pack", "refs"] {
                fs::create_dir_all(directory.path().join(name))?;
            }
            fs::write(directory.path().join("HEAD"), "ref: refs/heads/none\n")?;
            Ok(directory)
        };
        let directory =
            create().with_context(|| format!("cannot write in {}", scratch.display()))?;
        let objects = kept_objects.map_or_else(|| directory.path().join("objects"), Path::to_owned);
        let git = Git::new(env, directory.path())
            .variable("GIT_DIR", directory.path())
            .variable("GIT_OBJECT_DIRECTORY", &objects)
            .variable("GIT_CONFIG_NOSYSTEM", "1")
            .variable("GIT_CONFIG_GLOBAL", "/dev/null")
            .variable("GIT_ATTR_NOSYSTEM", "1")
            .setting("core.bigFileThreshold", MAX_FILE_BYTES.to_string());
        let store = Self {
            directory,
            objects,
            git,
        };
        store.write(
            "config",
            "[core]\nrepositoryformatversion = 0\nbare = true\n",
        )?;
        Ok(store)
    }

    pub fn git(&self) -> &Git {
        &self.git
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> Result<()> {
        replace(self.directory.path(), name, content.as_ref())
    }

    pub fn temporary_directory(&self) -> Result<TempDir> {
        Ok(TempDir::new_in(self.directory.path())?)
    }

    /// Makes another repository's objects readable here.
    pub fn borrow(&self, objects: &Path) -> Result<()> {
        fs::create_dir_all(self.objects.join("info"))?;
        replace(
            &self.objects,
            "info/alternates",
            objects.as_os_str().as_bytes(),
        )
    }

    /// Only the length of an object's name tells that a project uses SHA-256.
    pub fn use_hash_of(&self, object: &Sha) -> Result<()> {
        const SHA_256: &str = "[core]\nrepositoryformatversion = 1\nbare = true\n[extensions]\nobjectformat = sha256\n";
        match object.as_str().len() {
            64 => self.write("config", SHA_256),
            _ => Ok(()),
        }
    }
}

/// Replaces a file in one step, since a git may be reading it.
fn replace(directory: &Path, name: &str, content: &[u8]) -> Result<()> {
    let file = tempfile::NamedTempFile::new_in(directory)?;
    fs::write(file.path(), content)?;
    file.persist(directory.join(name))?;
    Ok(())
}
