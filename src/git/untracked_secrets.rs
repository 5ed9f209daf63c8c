//! Finds the untracked files that look like secrets. Nobody has chosen to share them, so they stay on this machine.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::Result;

use super::content::{decode, reads_as_text};
use super::process::Git;
use crate::domain::Globs;
use crate::sanitize::secrets_in;

/// `.gitignore` patterns in lower case. A template such as `.env.example` is judged by its content alone.
const SECRET_NAMES: &str = ".env .env.* .env-* .env_* *.env .envrc .dev.vars \
    id_rsa* id_dsa* id_ecdsa* id_ed25519* *.pem *.key *.p8 *.p12 *.pfx *.ppk *.jks *.keystore *.keytab *.kdbx \
    .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .vault-token .secrets *.secret \
    credentials.json credentials.yml credentials.yaml secrets.json secrets.yml secrets.yaml secrets.toml \
    client_secret*.json service-account*.json service_account*.json kubeconfig *.kubeconfig \
    *.tfvars *.tfvars.json *.tfstate *.tfstate.* .ssh/ .aws/ .gnupg/ .kube/ **/.docker/config.json \
    !.env/ !*.pub !*.example !*.sample !*.template !*.dist";

const CHUNK_BYTES: u64 = 1 << 20;
/// Longer than any token, so that none hides on the border between two chunks.
const OVERLAP_BYTES: usize = 4096;

/// Their paths from `root`, as git spells them.
pub(super) async fn untracked_secrets(git: &Git, root: &Path) -> Result<Vec<Vec<u8>>> {
    let list = ["ls-files", "-z", "--others", "--exclude-standard"];
    let (untracked, root) = (git.run(&list, b"").await?, root.to_owned());
    let scan = move || {
        let names = Globs::new(&Vec::from_iter(SECRET_NAMES.split(' ')));
        let names = names.expect("the patterns are constants that the tests compile");
        let is_secret = |path: &&[u8]| {
            let name = String::from_utf8_lossy(path).to_lowercase();
            // Adding a file that cannot be read fails later, with git's own words.
            names.matches(&name)
                || holds_secret(&root.join(OsStr::from_bytes(path)), &name).unwrap_or(false)
        };
        let paths = untracked.split(|byte| *byte == 0);
        (paths.filter(|path| !path.is_empty()).filter(is_secret))
            .map(<[u8]>::to_vec)
            .collect()
    };
    Ok(tokio::task::spawn_blocking(scan).await?)
}

fn holds_secret(path: &Path, name: &str) -> io::Result<bool> {
    // Of a link, git stores only where it points.
    if !fs::symlink_metadata(path)?.is_file() {
        return Ok(false);
    }
    let (file, mut chunk) = (File::open(path)?, Vec::new());
    let read_more = |chunk: &mut Vec<u8>| (&file).take(CHUNK_BYTES).read_to_end(chunk);
    read_more(&mut chunk)?;
    if !reads_as_text(name, &chunk) {
        return Ok(false);
    }
    while secrets_in(&decode(&chunk)).is_empty() {
        chunk.drain(..chunk.len().saturating_sub(OVERLAP_BYTES));
        if read_more(&mut chunk)? == 0 {
            return Ok(false);
        }
    }
    Ok(true)
}
