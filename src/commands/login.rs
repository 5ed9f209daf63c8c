//! A company's sign-in: one address gives a developer the token, the providers and the models.
//!
//! Only the address and the token are kept. The discovery document is read anew by each command, so a
//! change of the company's models reaches everybody.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use reqwest::Client;
use secrecy::ExposeSecret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::config::{
    self, Company, CompanySettings, Config, Discovery, Environment, Layers, Overrides, TokenCommand,
};
use crate::domain::{SetupError, clean_text};
use crate::io::net;
use crate::sanitize::one_line;

const TIMEOUT: Duration = Duration::from_secs(10);
const MAX_BYTES: usize = 1 << 20;

#[derive(Serialize, Deserialize)]
struct SavedLogin {
    url: String,
    allowed_hosts: Vec<String>,
    /// `None` when OpenCode keeps it, so that a new sign-in there counts here too.
    token: Option<String>,
}

pub struct SignedIn {
    pub layers: Layers,
    /// Why each provider that cannot be used was left out.
    pub left_out: Vec<String>,
}

/// Signs in, and saves the result unless the company's settings cannot be used.
pub async fn login(
    http: &Client,
    env: &Environment,
    company: Company,
) -> Result<SignedIn, SetupError> {
    if env.in_ci() {
        return Err(SetupError::new(
            "A CI job saves no sign-in, since other jobs may share its machine. Set TRIBUNAL_LOGIN to the URL instead.",
        ));
    }
    let path = saved_path(env).ok_or_else(|| {
        SetupError::new("The sign-in cannot be saved. Set HOME or XDG_CONFIG_HOME.")
    })?;
    let discovery = discover(http, &company).await?;
    let own_token = match token_in_variable(env, &discovery) {
        Some(token) => Some(token),
        None => token_from_command(env, &discovery).await?,
    };
    let token = own_token
        .clone()
        .or_else(|| token_of_opencode(env, &company));
    let token = token.ok_or_else(|| no_token(&company, &discovery))?;
    let signed_in = settings(http, env, discovery, &token, Overrides::default()).await?;
    signed_in.layers.config()?;
    let saved = SavedLogin {
        url: company.url,
        allowed_hosts: company.allowed_hosts,
        token: own_token,
    };
    save(&path, &saved)
        .map_err(|error| SetupError(format!("{} cannot be written: {error}.", path.display())))?;
    Ok(signed_in)
}

/// Whether there was a sign-in to forget.
pub fn logout(env: &Environment) -> Result<bool, SetupError> {
    let Some(path) = saved_path(env).filter(|path| path.exists()) else {
        return Ok(false);
    };
    match std::fs::remove_file(&path) {
        Ok(()) => Ok(true),
        Err(error) => Err(SetupError(format!(
            "{} cannot be removed: {error}.",
            path.display()
        ))),
    }
}

/// The operator's layers when no file is named: those of the company's sign-in, if there is one.
pub async fn layers(
    http: &Client,
    env: &Environment,
    overrides: Overrides,
) -> Result<Layers, SetupError> {
    let Some(saved) = current_login(env)? else {
        return Layers::new(None, overrides, env);
    };
    let company = Company::new(&saved.url, saved.allowed_hosts)?;
    let discovery = discover(http, &company).await?;
    let token = token_in_variable(env, &discovery)
        .or(saved.token)
        .or_else(|| token_of_opencode(env, &company))
        .ok_or_else(|| no_token(&company, &discovery))?;
    Ok(settings(http, env, discovery, &token, overrides)
        .await?
        .layers)
}

pub fn hosts_in_variable(env: &Environment) -> Vec<String> {
    let hosts = env.get("TRIBUNAL_LOGIN_HOSTS").into_iter();
    hosts
        .flat_map(|list| list.split([',', ' ']))
        .map(str::to_owned)
        .collect()
}

fn current_login(env: &Environment) -> Result<Option<SavedLogin>, SetupError> {
    if let Some(url) = env.get("TRIBUNAL_LOGIN") {
        return Ok(Some(SavedLogin {
            url: url.to_owned(),
            allowed_hosts: hosts_in_variable(env),
            token: None,
        }));
    }
    let Some(path) = saved_path(env).filter(|path| !env.in_ci() && path.exists()) else {
        return Ok(None);
    };
    read_json(&path).map(Some).ok_or_else(|| {
        SetupError(format!(
            "The saved sign-in {} cannot be read. Run `tribunal login URL` again, or `tribunal logout`.",
            path.display()
        ))
    })
}

async fn discover(http: &Client, company: &Company) -> Result<Discovery, SetupError> {
    let url = company.document_url();
    let bytes = net::download(http.get(&url), TIMEOUT, MAX_BYTES).await.map_err(|error| {
        SetupError(format!(
            "The discovery document {url} cannot be read: {error:#}. Check the address and the network. `tribunal logout` ends a saved sign-in."
        ))
    })?;
    Discovery::parse(company, &bytes)
}

async fn settings(
    http: &Client,
    env: &Environment,
    mut discovery: Discovery,
    token: &str,
    overrides: Overrides,
) -> Result<SignedIn, SetupError> {
    if let Some(remote) = discovery.remote_config(token)? {
        let headers = remote.headers.iter();
        let request = headers.fold(http.get(&remote.url), |request, (name, value)| {
            request.header(name, value)
        });
        let document = async {
            let bytes = net::download(request, TIMEOUT, MAX_BYTES).await?;
            anyhow::Ok(serde_json::from_str(&clean_text(&bytes))?)
        };
        discovery.add_remote_config(document.await.map_err(|error| {
            SetupError(format!(
                "The company's settings at {} cannot be read: {error:#}. If the token has expired, run `tribunal login` again.",
                net::without_secrets(&remote.url)
            ))
        })?);
    }
    let CompanySettings {
        file,
        variables,
        left_out,
    } = discovery.settings(token)?;
    let inherited = env
        .iter()
        .map(|(name, value)| (name.to_owned(), value.to_owned()));
    let layers = Layers::new(
        Some(&file),
        overrides,
        &inherited.chain(variables).collect(),
    )?;
    Ok(SignedIn { layers, left_out })
}

/// The document chooses the variable, so it must not be able to ask for the GitLab token or a provider's key.
fn token_in_variable(env: &Environment, discovery: &Discovery) -> Option<String> {
    let token = env.get(&discovery.variable)?;
    let others = config::secrets(&Config::default(), env);
    (!others.iter().any(|secret| token.contains(secret))).then(|| token.to_owned())
}

/// What `opencode auth login` saved for the same address.
fn token_of_opencode(env: &Environment, company: &Company) -> Option<String> {
    let path = user_directory(env, "XDG_DATA_HOME", ".local/share").filter(|_| !env.in_ci())?;
    let logins: Value = read_json(&path.join("opencode/auth.json"))?;
    let token = logins[&company.url]["token"].as_str();
    token.filter(|token| !token.is_empty()).map(str::to_owned)
}

/// The command comes from the network, so it runs only when a person has seen it and agreed.
async fn token_from_command(
    env: &Environment,
    discovery: &Discovery,
) -> Result<Option<String>, SetupError> {
    let at_terminal = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
    let Some(command) = TokenCommand::new(&discovery.command, env).filter(|_| at_terminal) else {
        return Ok(None);
    };
    eprint!(
        "To sign in, the company asks you to run this command:\n\n    {:?}\n\nRun it? [y/N] ",
        discovery.command
    );
    let answer = tokio::task::spawn_blocking(|| std::io::stdin().lines().next()?.ok()).await;
    let answer = answer
        .ok()
        .flatten()
        .unwrap_or_default()
        .trim()
        .to_lowercase();
    if !matches!(answer.as_str(), "y" | "yes") {
        return Ok(None);
    }
    let variables = command.environment.iter();
    let finished = async {
        let child = tokio::process::Command::new(&command.program)
            .args(&command.arguments)
            .current_dir("/")
            .env_clear()
            .envs(variables.map(|(name, value)| (name, value.expose_secret())))
            .stdout(Stdio::piped())
            .kill_on_drop(true)
            .spawn()?;
        child.wait_with_output().await
    };
    let problem = match finished.await {
        Err(error) => format!("cannot be started: {error}. Install it"),
        Ok(output) if !output.status.success() => {
            format!("ended with {}. Fix what it reports", output.status)
        }
        Ok(output) => match clean_text(&output.stdout).trim() {
            token if token.lines().count() == 1 => return Ok(Some(token.to_owned())),
            _ => "did not print one line with the token. Tell whoever runs the sign-in".to_owned(),
        },
    };
    Err(SetupError(format!(
        "`{}` {problem}, and sign in again.",
        one_line(&command.program)
    )))
}

fn no_token(company: &Company, discovery: &Discovery) -> SetupError {
    SetupError(format!(
        "There is no token for {0}. Run `tribunal login {0}` at a terminal and agree to its command, or put the token in {1}. \
         A GitLab token or a provider's key is never sent.",
        company.url, discovery.variable
    ))
}

fn user_directory(env: &Environment, variable: &str, under_home: &str) -> Option<PathBuf> {
    let in_home = || Some(Path::new(env.get("HOME")?).join(under_home));
    env.get(variable).map(PathBuf::from).or_else(in_home)
}

fn saved_path(env: &Environment) -> Option<PathBuf> {
    Some(user_directory(env, "XDG_CONFIG_HOME", ".config")?.join("tribunal/login.json"))
}

fn read_json<Content: serde::de::DeserializeOwned>(path: &Path) -> Option<Content> {
    serde_json::from_str(&clean_text(&net::read_file(path, MAX_BYTES).ok()?)).ok()
}

/// A temporary file is for its owner alone, and stays so when it is renamed.
fn save(path: &Path, login: &SavedLogin) -> std::io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    std::fs::create_dir_all(directory)?;
    let mut file = tempfile::NamedTempFile::new_in(directory)?;
    file.write_all(&serde_json::to_vec_pretty(login)?)?;
    file.persist(path)?;
    Ok(())
}
