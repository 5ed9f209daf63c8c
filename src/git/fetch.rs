//! Brings the commits of a merge request into the store, without their history.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use backon::Retryable;

use super::checkout::Checkout;
use super::process::{Git, GitError};
use super::store::ObjectStore;
use super::{Remote, Repository};
use crate::config::Environment;
use crate::domain::{SetupError, Sha, digest};

const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
/// How far back from a named reference a commit is looked for.
const HINT_DEPTHS: [&str; 2] = ["--depth=50", "--depth=2000"];
/// A cache starts afresh this often, which bounds it without a collection that could disturb another run.
const CACHE_PERIOD: Duration = Duration::from_secs(14 * 24 * 60 * 60);

/// The last is git's own number for all history.
const MERGE_BASE_DEPTHS: [&str; 4] = [
    "--depth=20",
    "--depth=200",
    "--depth=2000",
    "--depth=2147483647",
];

/// The server answered, and does not have or will not send what was asked for.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct MissingCommit(String);

/// A failure with no known cure, which may pass by itself.
#[derive(Debug, thiserror::Error)]
#[error("cannot fetch from {url}: {said}")]
struct UnexplainedFailure {
    url: String,
    said: String,
}

pub(super) struct FetchSource {
    remote: Remote,
    /// One for each login, or one with none.
    gits: Vec<Git>,
    borrows_from_partial_clone: bool,
    cache: Option<PathBuf>,
    /// Commits that are probably here. Naming them makes the server send only what differs.
    /// The lock also lets one fetch run at a time.
    known: tokio::sync::Mutex<BTreeSet<Sha>>,
}

impl Repository {
    /// A store that borrows the objects of `checkout`, or else keeps its own under `cache`.
    pub async fn for_remote(
        remote: Remote,
        checkout: Option<&Path>,
        cache: Option<&Path>,
        scratch: &Path,
        env: &Environment,
    ) -> Result<Self> {
        let url = remote.public_url();
        // Never both: a cache must not come to depend on objects that only some checkout has.
        let checkout = checkout
            .and_then(Checkout::around)
            .filter(|checkout| cache.is_none() || env.in_ci() || checkout.is_clone_of(&url));
        let cache = cache
            .filter(|_| checkout.is_none())
            .and_then(|cache| open_cache(cache, &url));
        let store = ObjectStore::create(scratch, cache.as_deref(), env)?;
        let mut known = BTreeSet::new();
        if let Some(checkout) = &checkout {
            store.borrow(&checkout.objects())?;
            known.extend(checkout.detached_head());
        }
        if let Some(cache) = &cache {
            let last = fs::read_to_string(cache.join("last-fetched")).unwrap_or_default();
            known.extend(last.lines().filter_map(Sha::parse));
        }
        let connect = |login| {
            let git = remote
                .connect(login, &store, env)?
                // A pack appears whole or not at all, so a commit is never here without its files.
                .setting("fetch.unpackLimit", "1")
                // The checkout's references would promise the server a history that may not be there.
                .setting("core.alternateRefsCommand", "true");
            anyhow::Ok(git)
        };
        let gits = match remote.logins.is_empty() {
            true => vec![connect(None)?],
            false => remote
                .logins
                .iter()
                .map(Some)
                .map(connect)
                .collect::<Result<_>>()?,
        };
        let origin = FetchSource {
            remote,
            gits,
            borrows_from_partial_clone: checkout.is_some_and(|checkout| checkout.is_partial()),
            cache,
            known: known.into(),
        };
        Ok(Self::new(store, Some(origin)))
    }

    /// Fetches the missing commits. `hints` name references that lead to them, for a server that refuses a SHA.
    pub async fn fetch(&self, commits: &[&Sha], hints: &[String]) -> Result<()> {
        let (Some(origin), Some(first)) = (&self.0.origin, commits.first()) else {
            return Ok(());
        };
        let mut known = origin.known.lock().await;
        self.0.store.use_hash_of(first)?;
        let (present, missing) = self
            .split_by_presence(origin, commits.iter().copied())
            .await?;
        known.extend(present);
        if missing.is_empty() {
            return Ok(());
        }
        self.advertise(&self.split_by_presence(origin, known.iter()).await?.0)?;
        let wanted: Vec<&str> = missing.iter().map(Sha::as_str).collect();
        if let Err(refusal) = origin.fetch("--depth=1", &wanted).await? {
            let absent = self.fetch_by_name(origin, &missing, hints).await?;
            if let Some(commit) = absent.first() {
                bail!(MissingCommit(format!(
                    "{} does not have commit {commit}, or will not send it: {refusal}",
                    origin.remote.public_url()
                )));
            }
        }
        if let Some(cache) = &origin.cache {
            // Only a hint for the next run, which checks what it reads.
            let _ = fs::write(cache.join("last-fetched"), wanted.join("\n"));
        }
        known.extend(missing);
        Ok(())
    }

    /// Fetches more and more of the history of two fetched commits, until they meet.
    pub async fn fetch_merge_base(&self, first: &Sha, second: &Sha) -> Result<Sha> {
        let origin = self
            .0
            .origin
            .as_ref()
            .context("the repository has no remote")?;
        let _alone = origin.known.lock().await;
        let commits = [first.as_str(), second.as_str()];
        for depth in MERGE_BASE_DEPTHS {
            origin
                .fetch(depth, &commits)
                .await?
                .map_err(MissingCommit)?;
            let found = self
                .git()
                .text(&["merge-base", commits[0], commits[1]])
                .await;
            if let Some(base) = found.ok().as_deref().and_then(Sha::parse) {
                return Ok(base);
            }
        }
        bail!("the commits {first} and {second} share no history")
    }

    /// Returns the commits that are still missing.
    async fn fetch_by_name(
        &self,
        origin: &FetchSource,
        commits: &[Sha],
        hints: &[String],
    ) -> Result<Vec<Sha>> {
        let mut missing = commits.to_vec();
        // A colon or a star would make a name a rule for writing references.
        let names = || hints.iter().filter(|hint| !hint.contains([':', '*']));
        for depth in HINT_DEPTHS {
            for name in names() {
                if origin.fetch(depth, &[name]).await?.is_ok() {
                    missing = self.split_by_presence(origin, commits.iter()).await?.1;
                }
                if missing.is_empty() {
                    return Ok(missing);
                }
            }
        }
        Ok(missing)
    }

    /// The commits that are here with all their files, and the others.
    async fn split_by_presence(
        &self,
        origin: &FetchSource,
        commits: impl Iterator<Item = &Sha>,
    ) -> Result<(Vec<Sha>, Vec<Sha>)> {
        let commits = Vec::from_iter(BTreeSet::from_iter(commits));
        let (mut present, mut missing) = (Vec::new(), Vec::new());
        for (&commit, size) in commits.iter().zip(self.sizes(&commits).await?) {
            let mut whole = size.is_some();
            if whole && origin.borrows_from_partial_clone {
                let tree = format!("{commit}^{{tree}}");
                whole = self
                    .git()
                    .text(&["rev-list", "--objects", "--quiet", &tree])
                    .await
                    .is_ok();
            }
            if whole { &mut present } else { &mut missing }.push(commit.clone());
        }
        Ok((present, missing))
    }

    /// Records commits as ours, and as having no history.
    fn advertise(&self, commits: &[Sha]) -> Result<()> {
        let store = &self.0.store;
        let mut shallow = fs::read_to_string(store.path("shallow")).unwrap_or_default();
        for commit in commits {
            store.write(&format!("refs/{commit}-known"), format!("{commit}\n"))?;
            shallow.extend([commit.as_str(), "\n"]);
        }
        if shallow.is_empty() {
            Ok(())
        } else {
            store.write("shallow", shallow)
        }
    }
}

impl FetchSource {
    /// The inner error is the server's refusal of what was asked, after which asking otherwise may work.
    async fn fetch(&self, depth: &str, wanted: &[&str]) -> Result<Result<(), String>> {
        (|| self.fetch_once(depth, wanted))
            .retry(RETRY_PAUSES.into_iter())
            .when(|error| error.is::<UnexplainedFailure>())
            .await
    }

    async fn fetch_once(&self, depth: &str, wanted: &[&str]) -> Result<Result<(), String>> {
        let url = self.remote.public_url();
        let options = [
            "fetch",
            "--quiet",
            "--no-tags",
            "--no-recurse-submodules",
            "--no-write-fetch-head",
        ];
        let arguments = [&options[..], &[depth, "--", &url], wanted].concat();
        let (mut said, mut forbidden) = (String::new(), false);
        for git in &self.gits {
            let Err(error) = git.run(&arguments, b"").await else {
                return Ok(Ok(()));
            };
            let stderr = self.remote.redact(&error.downcast::<GitError>()?.stderr);
            said = stderr.split_whitespace().collect::<Vec<_>>().join(" ");
            if !said.contains("error: 403") {
                break;
            }
            forbidden = true;
        }
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
        if says(&[
            "not our ref",
            "unadvertised object",
            "couldn't find remote ref",
            "invalid refspec",
        ]) {
            return Ok(Err(said));
        }
        let refused = says(&[
            "could not read Username",
            "Authentication failed",
            "error: 401",
            "error: 403",
        ]);
        let unknown = says(&["' not found", "does not appear to be a git repository"]);
        let cure = if forbidden && (refused || unknown) {
            "Either GITLAB_TOKEN lacks a role that may read the code, or git is allowed only over SSH. In that case only a CI job can fetch, and a job of another project must be on this project's job token allowlist."
        } else if refused {
            "The token was refused: GITLAB_TOKEN needs the scope api, and a role that may read the code."
        } else if says(&["certificate"]) {
            "For a private certificate authority, set CI_SERVER_TLS_CA_FILE or SSL_CERT_FILE to its PEM file."
        } else if says(&["Invalid proxy URL"]) {
            "Set HTTPS_PROXY and HTTP_PROXY to a URL such as http://proxy.example.com:3128."
        } else if says(&["error: 30"]) {
            "It redirects, and the token is not sent to the new address: set GITLAB_HOST to the final address."
        } else if unknown {
            "Check that the project has a repository and that the token may read it."
        } else {
            bail!(UnexplainedFailure { url, said });
        };
        let cause = if refused || unknown {
            anyhow!(MissingCommit(said))
        } else {
            anyhow!(said)
        };
        Err(cause.context(SetupError(format!(
            "Cannot fetch from {url}. {cure} Git said"
        ))))
    }
}

/// The object directory for that URL or checkout. A cache that cannot be written is done without.
pub(super) fn open_cache(cache: &Path, url: &str) -> Option<PathBuf> {
    use std::os::unix::fs::DirBuilderExt;

    let period = SystemTime::UNIX_EPOCH.elapsed().ok()?.as_secs() / CACHE_PERIOD.as_secs();
    let periods = std::path::absolute(cache).ok()?.join("git-objects");
    let objects = periods.join(period.to_string()).join(digest([url]));
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(objects.join("pack"))
        .ok()?;
    tempfile::tempfile_in(objects.join("pack")).ok()?;
    crate::io::cache::create_folder(&periods).ok()?;
    for entry in fs::read_dir(&periods).ok()?.flatten() {
        // A run that began in the period before may still be reading.
        if entry
            .file_name()
            .to_string_lossy()
            .parse()
            .is_ok_and(|old: u64| old < period - 1)
        {
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Some(objects)
}
