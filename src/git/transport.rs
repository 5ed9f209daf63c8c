//! How git reaches the server: the credential, authorities and proxies.

use std::fs;

use anyhow::Result;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use secrecy::ExposeSecret;
use url::Url;

use super::process::Git;
use super::store::ObjectStore;
use crate::config::Environment;
use crate::domain::{GitLogin, SetupError, clean_text, pattern};
use crate::io::net;

/// Where Debian and Alpine, Red Hat, SUSE and macOS keep their authorities.
const SYSTEM_BUNDLES: [&str; 4] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/pki/tls/certs/ca-bundle.crt",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ssl/cert.pem",
];
const STALL_SECONDS: &str = "120";

pub struct Remote {
    pub url: String,
    /// Each is tried when the one before it is forbidden. A public repository needs none.
    pub logins: Vec<GitLogin>,
}

impl Remote {
    /// The URL without a user or password, which would show in the list of processes.
    pub(super) fn public_url(&self) -> String {
        let Ok(mut url) = Url::parse(&self.url) else {
            return self.url.clone();
        };
        // These fail only for a URL that cannot hold either.
        let _ = (url.set_username(""), url.set_password(None));
        url.into()
    }

    /// Git repeats what a server says, and a server may repeat what it was sent.
    /// It also quotes the URL of a proxy that it cannot use, password and all.
    pub(super) fn redact(&self, text: &str) -> String {
        let user_info = pattern(r"[^\s/']+:[^\s/]+@");
        let text = user_info.replace_all(text, "").into_owned();
        let forms =
            |login: &GitLogin| [basic_credential(login), login.token.expose_secret().into()];
        let secrets = self.logins.iter().flat_map(forms);
        secrets
            .filter(|secret| !secret.is_empty())
            .fold(text, |text, secret| text.replace(&secret, "[redacted]"))
    }

    /// The store's git, able to reach this remote.
    pub(super) fn connect(
        &self,
        login: Option<&GitLogin>,
        store: &ObjectStore,
        env: &Environment,
    ) -> Result<Git> {
        let mut git = store
            .git()
            .clone()
            .variable("GIT_ALLOW_PROTOCOL", "https:http:file")
            .variable("no_proxy", net::proxy_exceptions(env))
            .setting("http.followRedirects", "false")
            .setting("http.lowSpeedLimit", "1")
            .setting("http.lowSpeedTime", STALL_SECONDS);
        if login.is_none() {
            // With no credential to leak, a repository that has moved can be followed.
            git = git.setting("http.followRedirects", "initial");
        }
        for name in ["https_proxy", "http_proxy", "all_proxy"] {
            if let Some(proxy) = env.get(&name.to_uppercase()).or_else(|| env.get(name)) {
                git = git.variable(name, proxy);
            }
        }
        if let Some(credential) = login.map(basic_credential) {
            let key = format!("http.{}.extraHeader", self.public_url());
            git = git.setting(&key, format!("Authorization: Basic {credential}"));
        }
        if let Some(directory) = env.get("SSL_CERT_DIR") {
            git = git.setting("http.sslCAPath", directory);
        }
        if let Some(bundle) = authorities(env)? {
            store.write("authorities.pem", bundle)?;
            git = git.setting("http.sslCAInfo", store.path("authorities.pem"));
        }
        Ok(git)
    }
}

fn basic_credential(login: &GitLogin) -> String {
    STANDARD.encode(format!("{}:{}", login.user, login.token.expose_secret()))
}

/// Git takes one file, which replaces the system's, so the private authorities are joined to those.
fn authorities(env: &Environment) -> Result<Option<String>, SetupError> {
    let private = net::authority_files(env)?;
    if private.is_empty() {
        return Ok(None);
    }
    let system = SYSTEM_BUNDLES.iter().find_map(|path| fs::read(path).ok());
    let all = private.into_iter().map(|(_, pem)| pem).chain(system);
    Ok(Some(all.map(|pem| clean_text(&pem) + "\n").collect()))
}
