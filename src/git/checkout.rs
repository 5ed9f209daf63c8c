//! Finds the user's repository without running git in it, which git refuses if another user owns it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::process::Git;
use crate::config::Environment;
use crate::domain::Sha;

pub(super) struct Checkout {
    pub root: PathBuf,
    /// Holds `HEAD` and the index.
    pub git_dir: PathBuf,
    /// Holds the objects and the configuration. It differs from `git_dir` in a linked work tree.
    common_dir: PathBuf,
}

/// The top of the work tree that holds `directory`.
pub fn root_around(directory: &Path) -> Option<PathBuf> {
    Some(Checkout::around(directory)?.root)
}

impl Checkout {
    pub fn around(directory: &Path) -> Option<Self> {
        directory
            .canonicalize()
            .ok()?
            .ancestors()
            .find_map(Self::at)
    }

    /// A repository with no work tree.
    pub fn bare(directory: &Path) -> Option<Self> {
        let directory = directory.canonicalize().ok()?;
        let checkout = Self {
            root: directory.clone(),
            git_dir: directory.clone(),
            common_dir: directory,
        };
        (checkout.objects().is_dir() && checkout.git_dir.join("HEAD").is_file()).then_some(checkout)
    }

    fn at(root: &Path) -> Option<Self> {
        let mut git_dir = root.join(".git");
        if let Ok(pointer) = fs::read_to_string(&git_dir) {
            git_dir = root.join(pointer.strip_prefix("gitdir:")?.trim());
        }
        let common = fs::read_to_string(git_dir.join("commondir")).unwrap_or_default();
        let common_dir = git_dir.join(common.trim());
        let checkout = Self {
            root: root.to_owned(),
            git_dir,
            common_dir,
        };
        checkout.objects().is_dir().then_some(checkout)
    }

    pub fn git(&self, env: &Environment) -> Git {
        Git::new(env, &self.root).variable("GIT_DIR", &self.git_dir)
    }

    pub fn objects(&self) -> PathBuf {
        self.common_dir.join("objects")
    }

    /// The commits at which a shallow clone's history is cut off, as git lists them.
    pub fn shallow_ends(&self) -> Option<Vec<u8>> {
        fs::read(self.common_dir.join("shallow")).ok()
    }

    /// A partial clone can hold a commit without its files.
    pub fn is_partial(&self) -> bool {
        let packs = fs::read_dir(self.objects().join("pack"))
            .into_iter()
            .flatten();
        packs.flatten().any(|entry| {
            entry
                .path()
                .extension()
                .is_some_and(|ending| ending == "promisor")
        })
    }

    pub fn is_ours(&self) -> bool {
        let user = rustix::process::geteuid().as_raw();
        fs::metadata(&self.common_dir).is_ok_and(|metadata| metadata.uid() == user)
    }

    /// Whether a remote seems to be that project, over whichever protocol.
    pub fn is_clone_of(&self, url: &str) -> bool {
        let mut names = url.trim_end_matches(".git").rsplit('/');
        let (project, group) = (
            names.next().unwrap_or_default(),
            names.next().unwrap_or_default(),
        );
        let config = fs::read_to_string(self.common_dir.join("config")).unwrap_or_default();
        config.contains(&format!("{group}/{project}"))
    }

    /// The commit of a detached `HEAD`, as a runner leaves it.
    pub fn detached_head(&self) -> Option<Sha> {
        Sha::parse(fs::read_to_string(self.git_dir.join("HEAD")).ok()?.trim())
    }
}
