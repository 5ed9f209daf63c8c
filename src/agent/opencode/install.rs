//! Installs the pinned OpenCode into the cache, straight from a registry of npm packages.
//! The binary appears there whole and checked, or not at all.

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use backon::Retryable;
use flate2::read::GzDecoder;
use reqwest::RequestBuilder;
use tempfile::TempDir;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, interval_at, sleep};

use super::build::Build;
use super::locate::is_executable;
use super::{PINNED_VERSION, version};
use crate::config::Environment;
use crate::domain::{Events, clean_text};
use crate::io::{checksum, net};

const REGISTRY_VARIABLES: [&str; 3] = [
    "TRIBUNAL_NPM_REGISTRY",
    "npm_config_registry",
    "NPM_CONFIG_REGISTRY",
];
const PUBLIC_REGISTRY: &str = "https://registry.npmjs.org";
const PATH_IN_PACKAGE: &str = "package/bin/opencode";
/// For the package and for what it unpacks to. Each is less than half of this.
const MAX_BYTES: u64 = 512 << 20;
const STAGING_PREFIX: &str = "partial-";
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const RETRY_PAUSES: [Duration; 2] = [Duration::from_millis(250), Duration::from_secs(2)];
const PROGRESS_INTERVAL: Duration = Duration::from_secs(10);
const LOCK_POLL: Duration = Duration::from_millis(100);

/// One build's place in the cache, which machines of several kinds may share.
pub(super) struct Installation {
    build: Build,
    directory: PathBuf,
}

impl Installation {
    pub fn new(build: Build, cache: &Path) -> Self {
        let directory = cache.join(format!("{}-{PINNED_VERSION}", build.package));
        Self { build, directory }
    }

    /// The binary, if it is there. Any branch can write a CI cache, so a job takes only what it can check.
    pub async fn cached(&self, env: &Environment) -> Option<PathBuf> {
        let binary = self.directory.join("opencode");
        let usable = is_executable(&binary)
            && (!env.in_ci() || (self.build.pin.is_some() && self.check(&binary).await.is_ok()));
        usable.then_some(binary)
    }

    pub async fn install(&self, env: &Environment, events: &Events) -> Result<PathBuf> {
        let registry = registry(env);
        let name = net::without_secrets(&registry);
        events.info(format!(
            "Installing OpenCode {PINNED_VERSION} from {name} into {} (a download of about 80 MB)",
            self.directory.display()
        ));
        if self.build.pin.is_none() {
            events.warn(format!(
                "This release has no checksum for {}, so it relies on the registry to send the right file.",
                self.build.package
            ));
        }
        let started = Instant::now();
        let mut ticks = interval_at(started + PROGRESS_INTERVAL, PROGRESS_INTERVAL);
        let mut installing = std::pin::pin!(self.install_alone(&registry, env));
        while started.elapsed() < TIMEOUT {
            tokio::select! {
                installed = &mut installing => return installed,
                _ = ticks.tick() => {
                    let seconds = started.elapsed().as_secs();
                    events.info(format!("Still installing OpenCode ({seconds} s)"));
                }
            }
        }
        bail!("it took over {}", humantime::format_duration(TIMEOUT))
    }

    async fn install_alone(&self, registry: &str, env: &Environment) -> Result<PathBuf> {
        crate::io::cache::create_folder(&self.directory)?;
        let _lock = lock(&self.directory.join("lock")).await?;
        if let Some(binary) = self.cached(env).await {
            return Ok(binary);
        }
        remove_interrupted_installations(&self.directory)?;
        let staging = TempDir::with_prefix_in(STAGING_PREFIX, &self.directory)?;
        let (archive, unpacked) = (staging.path().join("tgz"), staging.path().join("opencode"));

        let package = &self.build.package;
        let url = format!("{registry}/{package}/-/{package}-{PINNED_VERSION}.tgz");
        let http = net::download_client(env)?;
        let request = || match registry_token(env, registry) {
            Some(token) => http.get(&url).bearer_auth(token),
            None => http.get(&url),
        };
        download(request, &archive)
            .await
            .with_context(|| format!("cannot download {}", net::without_secrets(&url)))?;
        let destination = unpacked.clone();
        spawn_blocking(move || unpack(&archive, &destination))
            .await?
            .context("the download is not a package of OpenCode")?;
        self.check(&unpacked).await?;
        // This also shows that the machine can run it.
        let found = version(&unpacked).await?;
        ensure!(found == PINNED_VERSION, "the registry sent version {found}");
        let binary = self.directory.join("opencode");
        fs::rename(unpacked, &binary)?;
        Ok(binary)
    }

    async fn check(&self, binary: &Path) -> Result<()> {
        let Some(pin) = self.build.pin else {
            return Ok(());
        };
        let file = File::open(binary)?;
        let found = spawn_blocking(move || checksum::sha256(file)).await??;
        ensure!(
            found == pin.sha256,
            "the download has the SHA-256 checksum {found} instead of {}, so it was not run",
            pin.sha256
        );
        Ok(())
    }
}

/// Ours, or else the one that npm would use for this user.
fn registry(env: &Environment) -> String {
    let named = REGISTRY_VARIABLES.iter().find_map(|name| env.get(name));
    let registry = named
        .map(str::to_owned)
        .or_else(|| npm_setting(env, "registry"));
    let registry = registry.as_deref().unwrap_or(PUBLIC_REGISTRY);
    registry.trim_end_matches('/').to_owned()
}

fn registry_token(env: &Environment, registry: &str) -> Option<String> {
    let (_, place) = registry.split_once(':')?;
    npm_setting(env, &format!("{place}/:_authToken"))
}

/// From the user's `.npmrc`, where a value may be `${VARIABLE}`. A checkout's `.npmrc` is never read.
fn npm_setting(env: &Environment, name: &str) -> Option<String> {
    let settings = clean_text(&fs::read(Path::new(env.get("HOME")?).join(".npmrc")).ok()?);
    let mut pairs = settings.lines().filter_map(|line| line.split_once('='));
    let value = pairs
        .rfind(|(key, _)| key.trim() == name)?
        .1
        .trim()
        .trim_matches('"');
    let variable = value
        .strip_prefix("${")
        .and_then(|rest| rest.strip_suffix('}'));
    variable
        .map_or(Some(value), |name| env.get(name))
        .map(str::to_owned)
}

async fn download(request: impl Fn() -> RequestBuilder, file: &Path) -> Result<()> {
    let may_pass = |error: &anyhow::Error| {
        let status = error.downcast_ref().map(reqwest::Error::status);
        status.is_some_and(|status| status.is_none_or(|code| code.is_server_error() || code == 429))
    };
    let attempt = || download_once(request(), file);
    let Err(error) = attempt.retry(RETRY_PAUSES.into_iter()).when(may_pass).await else {
        return Ok(());
    };
    // The error of reqwest would show the URL's password.
    let error = error.downcast::<reqwest::Error>()?;
    match error.status() {
        Some(status) => bail!("it answered {status}"),
        None => bail!(net::describe(error)),
    }
}

async fn download_once(request: RequestBuilder, file: &Path) -> Result<()> {
    let mut response = request.send().await?.error_for_status()?;
    let (mut file, mut bytes) = (File::create(file)?, 0);
    while let Some(chunk) = response.chunk().await? {
        bytes += chunk.len() as u64;
        ensure!(bytes <= MAX_BYTES, "it is over {} MiB", MAX_BYTES >> 20);
        file.write_all(&chunk)?;
    }
    Ok(())
}

/// Takes the one file, so no name in the archive decides where anything is written.
fn unpack(archive: &Path, binary: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(GzDecoder::new(File::open(archive)?).take(MAX_BYTES));
    for entry in archive.entries()? {
        let mut entry = entry?;
        if entry.path()? == Path::new(PATH_IN_PACKAGE) {
            let mut options = File::options();
            options.write(true).create_new(true).mode(0o755);
            io::copy(&mut entry, &mut options.open(binary)?)?;
        }
    }
    // The checksum of gzip comes last.
    io::copy(&mut archive.into_inner(), &mut io::sink())?;
    ensure!(binary.exists(), "it has no {PATH_IN_PACKAGE}");
    Ok(())
}

/// The system releases the lock when its holder dies. Polling keeps the wait cancellable.
async fn lock(path: &Path) -> Result<File> {
    let file = File::create(path)?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => sleep(LOCK_POLL).await,
            Err(TryLockError::Error(error)) => return Err(error).context("cannot lock it"),
        }
    }
}

fn remove_interrupted_installations(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory)?.flatten() {
        if entry
            .file_name()
            .to_string_lossy()
            .starts_with(STAGING_PREFIX)
        {
            // What stays only takes up space.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use axum::response::{IntoResponse, Redirect, Response};
    use http::{HeaderMap, StatusCode, Uri};

    use super::super::build::Pin;
    use super::*;
    use crate::io::lock;

    /// Each request's path, and whether it had credentials.
    type Requests = Arc<Mutex<Vec<(String, bool)>>>;

    /// `answer` is given the number of earlier requests.
    async fn serve(
        answer: impl Fn(usize) -> Response + Clone + Send + Sync + 'static,
    ) -> (String, Requests) {
        let requests = Requests::default();
        let seen = requests.clone();
        let app = axum::Router::new().fallback(move |uri: Uri, headers: HeaderMap| async move {
            let mut seen = lock(&seen);
            seen.push((uri.path().to_owned(), headers.contains_key("authorization")));
            answer(seen.len() - 1)
        });
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        tokio::spawn(async { axum::serve(listener, app).await });
        (url, requests)
    }

    fn genuine() -> String {
        format!("#!/bin/sh\necho {PINNED_VERSION}\n")
    }

    fn package(path: &str, content: &str) -> Response {
        let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        let mut archive = tar::Builder::new(gzip);
        for (path, content) in [("package/package.json", "{}"), (path, content)] {
            let mut header = tar::Header::new_ustar();
            header.set_size(content.len() as u64);
            archive
                .append_data(&mut header, path, content.as_bytes())
                .unwrap();
        }
        let bytes = archive.into_inner().unwrap().finish().unwrap();
        bytes.into_response()
    }

    fn installation(cache: &TempDir) -> Installation {
        let sha256 = checksum::sha256(genuine().as_bytes()).unwrap().leak();
        let build = Build {
            package: "opencode-test".to_owned(),
            pin: Some(Pin { bytes: 0, sha256 }),
        };
        Installation::new(build, cache.path())
    }

    fn job(registry: &str) -> Environment {
        Environment::from_iter([("TRIBUNAL_NPM_REGISTRY", registry), ("GITLAB_CI", "true")])
    }

    #[tokio::test]
    async fn two_runs_download_once_and_a_changed_copy_is_replaced() {
        let (url, requests) = serve(|_| package(PATH_IN_PACKAGE, &genuine())).await;
        let (cache, env, events) = (TempDir::new().unwrap(), job(&url), Events::new(drop));
        let place = installation(&cache);
        let both = tokio::join!(place.install(&env, &events), place.install(&env, &events));
        let binary = both.0.unwrap();
        assert_eq!(binary, both.1.unwrap());
        let path = format!("/opencode-test/-/opencode-test-{PINNED_VERSION}.tgz");
        assert_eq!(*lock(&requests), [(path, false)]);

        fs::write(&binary, genuine() + "# changed").unwrap();
        assert_eq!(place.cached(&env).await, None);
        place.install(&env, &events).await.unwrap();
        assert_eq!(fs::read_to_string(binary).unwrap(), genuine());
    }

    #[tokio::test]
    async fn a_mirror_may_fail_once_and_redirect_but_its_password_stays_with_it() {
        let (storage, stored) = serve(|_| package(PATH_IN_PACKAGE, &genuine())).await;
        let (mirror, asked) = serve(move |earlier| match earlier {
            0 => StatusCode::BAD_GATEWAY.into_response(),
            _ => Redirect::temporary(&storage).into_response(),
        })
        .await;
        let env = job(&mirror.replace("://", "://user:password@"));
        let cache = TempDir::new().unwrap();
        let installed = installation(&cache).install(&env, &Events::new(drop)).await;
        installed.unwrap();
        assert!(lock(&asked)[1].1 && !lock(&stored)[0].1);
    }

    #[tokio::test]
    async fn a_wrong_download_is_explained_and_neither_run_nor_kept() {
        let cache = TempDir::new().unwrap();
        let trace = cache.path().join("ran");
        let other = format!("{}: > {trace:?}\n", genuine());
        let (url, _) = serve(move |earlier| match earlier {
            0 => package(PATH_IN_PACKAGE, &other),
            1 => package("package/README.md", ""),
            2 => "<html>Sign in</html>".into_response(),
            _ => StatusCode::NOT_FOUND.into_response(),
        })
        .await;
        let place = installation(&cache);
        for cause in ["checksum", "has no package/bin", "not a package", "404"] {
            let refused = place.install(&job(&url), &Events::new(drop)).await;
            let error = format!("{:#}", refused.unwrap_err());
            assert!(error.contains(cause), "{error}");
            assert_eq!(
                fs::read_dir(&place.directory).unwrap().count(),
                2,
                "the lock and .gitignore"
            );
        }
        assert!(!trace.exists());
    }

    #[test]
    fn the_registry_is_ours_or_else_the_one_that_npm_would_use() {
        let home = TempDir::new().unwrap();
        let mut variables = vec![("HOME", home.path().to_str().unwrap())];
        let chosen = |variables: &[(&str, &str)]| registry(&variables.iter().copied().collect());
        assert_eq!(chosen(&variables), PUBLIC_REGISTRY);
        let settings = "\u{feff}registry = \"http://127.0.0.1/file/\"\r\n@a:registry=other\r\n\
            //127.0.0.1/file/:_authToken=${NPM_TOKEN}\r\n";
        fs::write(home.path().join(".npmrc"), settings).unwrap();
        assert_eq!(chosen(&variables), "http://127.0.0.1/file");
        variables.push(("NPM_TOKEN", "secret"));
        let token = |registry| registry_token(&variables.iter().copied().collect(), registry);
        assert_eq!(token("http://127.0.0.1/file").as_deref(), Some("secret"));
        assert_eq!(token("http://127.0.0.1/other"), None);
        for name in REGISTRY_VARIABLES.into_iter().rev() {
            variables.push((name, name));
            assert_eq!(chosen(&variables), name);
        }
    }
}
