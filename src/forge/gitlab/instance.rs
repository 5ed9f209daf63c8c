//! The one GitLab instance that the token may be sent to, and the URLs that people paste from it.

use percent_encoding::percent_decode_str;
use url::Url;

use super::ProjectRef;
use crate::config::Environment;
use crate::domain::SetupError;

const VARIABLES: [&str; 2] = ["CI_SERVER_URL", "GITLAB_HOST"];
/// For a runner that reaches GitLab at another address than people do.
const CALL_VARIABLE: &str = "TRIBUNAL_GITLAB_URL";
const DEFAULT: &str = "https://gitlab.com";

#[derive(Debug, Clone)]
pub struct Instance {
    /// What links begin with.
    web: Url,
    /// Where requests go, which is `web` unless the operator says otherwise.
    called: Url,
    /// Ends with a slash, so that paths join under it.
    pub(super) rest: Url,
    pub(super) graphql: Url,
    variable: &'static str,
}

impl Instance {
    pub fn from_env(env: &Environment) -> Result<Self, SetupError> {
        let (variable, address) = VARIABLES
            .into_iter()
            .find_map(|variable| Some((variable, env.get(variable)?)))
            .unwrap_or(("GITLAB_HOST", DEFAULT));
        let web = root_address(variable, address)?;
        let called = match env.get(CALL_VARIABLE) {
            Some(address) => root_address(CALL_VARIABLE, address)?,
            None => web.clone(),
        };
        let root = called.path().trim_end_matches('/');
        let api = |variable: &str, default: &str| {
            env.get(variable)
                .and_then(|address| web_address(address, called.scheme()))
                .filter(|url| url.origin() == called.origin())
                .map_or_else(
                    || format!("{root}{default}"),
                    |url| url.path().trim_end_matches('/').to_owned(),
                )
        };
        Ok(Self {
            rest: with_path(&called, &format!("{}/", api("CI_API_V4_URL", "/api/v4"))),
            graphql: with_path(&called, &api("CI_API_GRAPHQL_URL", "/api/graphql")),
            web,
            called,
            variable,
        })
    }

    /// Without a slash at the end.
    pub fn web_url(&self) -> &str {
        self.web.as_str().trim_end_matches('/')
    }

    /// Where requests go, without a slash at the end.
    pub(super) fn called_url(&self) -> &str {
        self.called.as_str().trim_end_matches('/')
    }

    pub(super) fn git_url(&self, project_path: &str) -> String {
        format!("{}/{project_path}.git", self.called_url())
    }

    pub fn merge_request_url(&self, url: &str) -> Result<(ProjectRef, u64), SetupError> {
        let wrong = || self.expected("a merge request", "group/project/-/merge_requests/1");
        let segments = self.segments(url)?.ok_or_else(wrong)?;
        let (at, iid) = segments
            .windows(2)
            .enumerate()
            .rev()
            .filter(|(_, pair)| pair[0] == "merge_requests")
            .find_map(|(at, pair)| {
                let number = pair[1].trim_end_matches(".diff").trim_end_matches(".patch");
                Some((at, number.parse::<u64>().ok().filter(|iid| *iid > 0)?))
            })
            .ok_or_else(wrong)?;
        let path = namespace_path(&segments[..at]).ok_or_else(wrong)?;
        Ok((ProjectRef::Path(path), iid))
    }

    /// The path of the project or group that a URL is in.
    pub fn path_url(&self, url: &str) -> Result<String, SetupError> {
        let wrong = || self.expected("a project or group", "group/project");
        let segments = self.segments(url)?.ok_or_else(wrong)?;
        let segments = match segments.as_slice() {
            [first, rest @ ..] if first == "groups" => rest,
            [project @ .., word, iid] if word == "merge_requests" && iid.parse::<u64>().is_ok() => {
                project
            }
            all => all,
        };
        namespace_path(segments).ok_or_else(wrong)
    }

    /// The project of a merge request's URL as GitLab gave it, which may be under another of the instance's names.
    pub fn project_of(&self, web_url: &str) -> Option<String> {
        let (segments, root) = (
            decoded_segments(&Url::parse(web_url).ok()?),
            decoded_segments(&self.web),
        );
        namespace_path(segments.strip_prefix(root.as_slice()).unwrap_or(&segments))
    }

    /// The decoded path below the instance's root, or `None` for text that is no URL.
    fn segments(&self, text: &str) -> Result<Option<Vec<String>>, SetupError> {
        let text = text.trim();
        let Some(url) = web_address(text, self.web.scheme()) else {
            return Ok(None);
        };
        let same_host = url.host() == self.web.host() && url.port() == self.web.port();
        if !same_host && !text.contains("://") {
            return Ok(None);
        }
        match decoded_segments(&url).strip_prefix(decoded_segments(&self.web).as_slice()) {
            Some(below) if same_host => Ok(Some(below.to_vec())),
            _ => Err(self.elsewhere(&url)),
        }
    }

    fn elsewhere(&self, url: &Url) -> SetupError {
        let unset = match self.variable {
            "CI_SERVER_URL" => " and unset CI_SERVER_URL",
            _ => "",
        };
        SetupError(format!(
            "That URL is not under {}, the only instance that the token is sent to. If the token belongs to {}, set GITLAB_HOST to that instance's address{unset}.",
            self.web_url(),
            url.origin().ascii_serialization(),
        ))
    }

    /// The wrong text is not repeated: a URL can hold a password.
    fn expected(&self, what: &str, example: &str) -> SetupError {
        SetupError(format!(
            "That is not the URL of {what}. Give one such as {}/{example}.",
            self.web_url()
        ))
    }
}

fn root_address(variable: &str, address: &str) -> Result<Url, SetupError> {
    let given = web_address(address, "https").ok_or_else(|| {
        SetupError(format!(
            "{variable} is not a web address. Set it to one such as https://gitlab.example.com."
        ))
    })?;
    let root = given.path().trim_end_matches('/');
    Ok(with_path(&given, root.trim_end_matches("/api/v4")))
}

/// An HTTP URL without credentials, query or fragment.
fn web_address(text: &str, default_scheme: &str) -> Option<Url> {
    let mut url = if text.contains("://") {
        Url::parse(text).ok()?
    } else {
        Url::parse(&format!("{default_scheme}://{text}")).ok()?
    };
    url.set_username("").ok()?;
    url.set_password(None).ok()?;
    url.set_query(None);
    url.set_fragment(None);
    matches!(url.scheme(), "http" | "https").then_some(url)
}

fn with_path(url: &Url, path: &str) -> Url {
    let mut url = url.clone();
    url.set_path(path);
    url
}

fn decoded_segments(url: &Url) -> Vec<String> {
    url.path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned())
        .collect()
}

/// What stands before GitLab's `/-/` separator, if it is made of the characters that GitLab allows in a path.
fn namespace_path(segments: &[String]) -> Option<String> {
    let path = segments.split(|segment| segment == "-").next()?.join("/");
    let path = path.strip_suffix(".git").unwrap_or(&path);
    let valid = !path.is_empty()
        && path
            .chars()
            .all(|c| c.is_alphanumeric() || "/_-.+".contains(c));
    valid.then(|| path.to_owned())
}
