//! The access token, and what to tell people when it will not do.

use http::HeaderValue;
use secrecy::SecretString;

use crate::config::Environment;
use crate::domain::{GitLogin, SetupError};

const VARIABLES: [&str; 2] = ["TRIBUNAL_GITLAB_TOKEN", "GITLAB_TOKEN"];
const NEEDED: &str = "an access token with the `api` scope and the Developer role";

#[derive(Clone)]
pub(super) struct Token {
    pub secret: SecretString,
    pub header: HeaderValue,
    variable: &'static str,
    job_token: Option<SecretString>,
}

impl Token {
    pub fn from_env(env: &Environment) -> Result<Self, SetupError> {
        let (variable, value) = VARIABLES
            .into_iter()
            .find_map(|variable| Some((variable, env.get(variable)?)))
            .ok_or_else(|| missing(env))?;
        let wrong = |cause: &str| SetupError(format!("{variable} {cause}. Set it to {NEEDED}."));
        if value.starts_with("glcbt-") || env.get("CI_JOB_TOKEN") == Some(value) {
            return Err(wrong(
                "holds the job token (CI_JOB_TOKEN), which cannot read threads or post a review",
            ));
        }
        if value.starts_with('$') {
            return Err(wrong(
                "holds the name of a variable that is not defined in this job",
            ));
        }
        let mut header = HeaderValue::from_str(value)
            .ok()
            .filter(|_| value.bytes().all(|byte| byte.is_ascii_graphic()))
            .ok_or_else(|| {
                wrong("holds a space, a line break or another character that no token has")
            })?;
        header.set_sensitive(true);
        Ok(Self {
            secret: value.into(),
            header,
            variable,
            job_token: env.get("CI_JOB_TOKEN").map(Into::into),
        })
    }

    /// Where git is allowed only over SSH, HTTP still works for a job token, and answers 403 to any other.
    pub fn git_logins(&self) -> Vec<GitLogin> {
        let logins = [
            ("oauth2", Some(self.secret.clone())),
            ("gitlab-ci-token", self.job_token.clone()),
        ];
        let login = |(user, token): (_, Option<SecretString>)| {
            Some(GitLogin {
                user,
                token: token?,
            })
        };
        logins.into_iter().filter_map(login).collect()
    }

    pub fn refused(&self, instance: &str) -> SetupError {
        SetupError(format!(
            "{instance} refused the token in {} (401): it has expired, was revoked, or belongs to another instance. Set it to {NEEDED}.",
            self.variable
        ))
    }

    pub fn lacks_scope(&self) -> SetupError {
        SetupError(format!(
            "The token in {} lacks the `api` scope. Replace it with {NEEDED}.",
            self.variable
        ))
    }

    pub fn forbidden(&self, answer: &str) -> SetupError {
        SetupError(format!(
            "{answer}. Give the user of the token in {} the Developer role in the project.",
            self.variable
        ))
    }

    /// GitLab answers 404 for what a token may not see, so the two causes cannot be told apart.
    pub fn cannot_see(&self, what: &str, instance: &str) -> SetupError {
        SetupError(format!(
            "{what} was not found on {instance}. Check the address, and that the user of the token in {} is a member with the Developer role.",
            self.variable
        ))
    }
}

impl super::GitLab {
    pub fn has_token(env: &Environment) -> bool {
        VARIABLES.iter().any(|variable| env.get(variable).is_some())
    }
}

fn missing(env: &Environment) -> SetupError {
    let in_ci = if env.in_ci() {
        " Add it as a masked CI/CD variable that is not protected: protected variables do not reach merge request pipelines, and CI_JOB_TOKEN cannot post a review."
    } else {
        ""
    };
    SetupError(format!(
        "GITLAB_TOKEN is not set. Set it to {NEEDED}.{in_ci}"
    ))
}
