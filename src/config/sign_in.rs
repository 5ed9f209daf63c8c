//! Chooses how a provider gets a token that expires, from its settings and from each cloud's usual variables.
//! The gateway does the fetching.

use std::path::PathBuf;

use schemars::JsonSchema;
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::Environment;
use super::formats::is_base_url;
use super::secrets::without_gitlab_tokens;
use crate::domain::SetupError;

pub const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
pub const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

pub(super) const SECRET_VARIABLES: [&str; 7] = [
    "AWS_SECRET_ACCESS_KEY",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_TOKEN",
    "GOOGLE_ID_TOKEN",
    "AZURE_CLIENT_SECRET",
    "AZURE_FEDERATED_TOKEN",
    "ANTHROPIC_IDENTITY_TOKEN",
];

/// The clouds' own tools read either name. The first that is set counts.
const SYNONYMS: [[&str; 2]; 3] = [
    ["AWS_REGION", "AWS_DEFAULT_REGION"],
    ["ANTHROPIC_VERTEX_PROJECT_ID", "GOOGLE_CLOUD_PROJECT"],
    ["CLOUD_ML_REGION", "GOOGLE_CLOUD_LOCATION"],
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum TokenService {
    Aws,
    Google,
    Entra,
    Anthropic,
}

#[derive(Debug, Clone)]
pub struct SignIn {
    pub source: TokenSource,
    /// The header that carries the token.
    pub header: String,
    /// What to check when the token cannot be had, or is refused.
    pub settings: String,
}

#[derive(Debug, Clone)]
pub enum TokenSource {
    Command(TokenCommand),
    AwsKeys {
        keys: AwsKeys,
        region: String,
    },
    AwsRole {
        request: TokenRequest,
        region: String,
    },
    /// A service account's key, a developer's login, or a description of a federation.
    GoogleFile(PathBuf),
    GoogleFederation {
        request: TokenRequest,
        impersonation_url: Option<String>,
    },
    Entra(TokenRequest),
    Anthropic(TokenRequest),
}

#[derive(Debug, Clone)]
pub struct TokenCommand {
    pub program: String,
    pub arguments: Vec<String>,
    pub environment: Vec<(String, SecretString)>,
    /// With it, the command may print AWS credentials in place of a key.
    pub aws_region: Option<String>,
}

#[derive(Debug, Clone)]
pub struct AwsKeys {
    pub id: String,
    pub secret: SecretString,
    pub session_token: Option<SecretString>,
}

/// A request to a token service. One field holds what proves who we are.
#[derive(Debug, Clone)]
pub struct TokenRequest {
    pub url: String,
    pub fields: Vec<(&'static str, String)>,
    pub proof: (&'static str, Proof),
}

#[derive(Debug, Clone)]
pub enum Proof {
    Value(SecretString),
    /// Read for each request, since Kubernetes replaces such files.
    File(PathBuf),
}

/// The variable's value, under any of its names.
pub(super) fn variable<'a>(env: &'a Environment, name: &str) -> Option<&'a str> {
    match SYNONYMS.iter().find(|names| names.contains(&name)) {
        Some(names) => names.iter().find_map(|name| env.get(name)),
        None => env.get(name),
    }
}

impl TokenService {
    /// What to call missing when no variable gives a key or speaks of this service.
    pub(super) fn first_variable(self, key_variable: Option<&str>) -> String {
        match (self, key_variable) {
            (Self::Aws, key) => {
                let key = key.map(|key| format!(", or {key}")).unwrap_or_default();
                format!("AWS_ROLE_ARN (or AWS_ACCESS_KEY_ID, or AWS_PROFILE{key})")
            }
            (Self::Google, _) => "GOOGLE_ID_TOKEN (or GOOGLE_APPLICATION_CREDENTIALS)".to_owned(),
            (_, Some(key)) => key.to_owned(),
            (Self::Entra, None) => "AZURE_CLIENT_ID".to_owned(),
            (Self::Anthropic, None) => "ANTHROPIC_FEDERATION_RULE_ID".to_owned(),
        }
    }
}

impl TokenCommand {
    pub fn new(words: &[String], env: &Environment) -> Option<Self> {
        let (program, arguments) = words.split_first()?;
        Some(Self {
            program: program.clone(),
            arguments: arguments.to_vec(),
            environment: without_gitlab_tokens(env),
            aws_region: None,
        })
    }
}

impl TokenRequest {
    /// RFC 8693, as Google's Security Token Service speaks it.
    pub fn google_exchange(url: String, audience: String, id_token: Proof) -> Self {
        let token_type = |name| format!("urn:ietf:params:oauth:token-type:{name}");
        let grant = "urn:ietf:params:oauth:grant-type:token-exchange";
        Self {
            url,
            fields: vec![
                ("grant_type", grant.to_owned()),
                ("audience", audience),
                ("scope", GOOGLE_SCOPE.to_owned()),
                ("requested_token_type", token_type("access_token")),
                ("subject_token_type", token_type("jwt")),
            ],
            proof: ("subject_token", id_token),
        }
    }
}

/// Reads a sign-in from variables, and notes those that it needs and that are not set.
pub(super) struct SignInReader<'a> {
    pub env: &'a Environment,
    pub missing: &'a mut Vec<String>,
}

impl SignInReader<'_> {
    /// `None` when no variable speaks of this service.
    pub fn read(
        &mut self,
        service: TokenService,
        base_url: &str,
        key_header: &str,
    ) -> Result<Option<SignIn>, SetupError> {
        let (found, header) = match service {
            TokenService::Aws => (self.aws()?, key_header),
            TokenService::Google => (self.google()?, "authorization"),
            TokenService::Entra => (self.entra()?, "authorization"),
            TokenService::Anthropic => (self.anthropic(base_url), "authorization"),
        };
        Ok(found.map(|(source, settings)| SignIn {
            source,
            header: header.to_owned(),
            settings: settings.to_owned(),
        }))
    }

    fn aws(&mut self) -> Result<Option<(TokenSource, &'static str)>, SetupError> {
        let env = self.env;
        // As in AWS's own tools, keys come before a role that the machine was given.
        let has_id_token = env.get("AWS_WEB_IDENTITY_TOKEN").is_some();
        if let Some(id) = env.get("AWS_ACCESS_KEY_ID").filter(|_| !has_id_token) {
            let keys = AwsKeys {
                id: id.to_owned(),
                secret: self.required("AWS_SECRET_ACCESS_KEY").into(),
                session_token: env.get("AWS_SESSION_TOKEN").map(SecretString::from),
            };
            let region = self.required("AWS_REGION");
            let settings = "AWS_ACCESS_KEY_ID, its secret and its permissions";
            return Ok(Some((TokenSource::AwsKeys { keys, region }, settings)));
        }
        if has_id_token || env.get("AWS_ROLE_ARN").is_some() {
            let region = self.required("AWS_REGION");
            let usual_url = format!("https://sts.{region}.amazonaws.com");
            let session = env.get("AWS_ROLE_SESSION_NAME").unwrap_or("tribunal");
            let request = TokenRequest {
                url: self.address("AWS_ENDPOINT_URL_STS", &usual_url)? + "/",
                fields: vec![
                    ("Action", "AssumeRoleWithWebIdentity".to_owned()),
                    ("Version", "2011-06-15".to_owned()),
                    ("RoleArn", self.required("AWS_ROLE_ARN")),
                    ("RoleSessionName", session.to_owned()),
                ],
                proof: ("WebIdentityToken", self.id_token("AWS_WEB_IDENTITY_TOKEN")),
            };
            let settings = "AWS_ROLE_ARN, the role's trust policy and permissions, and the `aud` of AWS_WEB_IDENTITY_TOKEN";
            return Ok(Some((TokenSource::AwsRole { request, region }, settings)));
        }
        if env.get("AWS_PROFILE").is_none() {
            return Ok(None);
        }
        let words = ["aws", "configure", "export-credentials"].map(str::to_owned);
        let aws_region = Some(self.required("AWS_REGION"));
        Ok(TokenCommand::new(&words, env).map(|command| {
            let command = TokenCommand {
                aws_region,
                ..command
            };
            (
                TokenSource::Command(command),
                "AWS_PROFILE, which needs version 2 of the AWS CLI",
            )
        }))
    }

    fn google(&mut self) -> Result<Option<(TokenSource, &'static str)>, SetupError> {
        let env = self.env;
        let federation = ["GOOGLE_ID_TOKEN", "GOOGLE_WORKLOAD_IDENTITY_PROVIDER"];
        if federation.iter().any(|name| env.get(name).is_some()) {
            let provider = self.required("GOOGLE_WORKLOAD_IDENTITY_PROVIDER");
            let provider = provider.rsplit("iam.googleapis.com/").next();
            let request = TokenRequest::google_exchange(
                self.address("GOOGLE_STS_URL", "https://sts.googleapis.com")? + "/v1/token",
                format!("//iam.googleapis.com/{}", provider.unwrap_or_default()),
                self.id_token("GOOGLE_ID_TOKEN"),
            );
            let iam = self.address(
                "GOOGLE_IAM_CREDENTIALS_URL",
                "https://iamcredentials.googleapis.com",
            )?;
            let impersonation_url = env.get("GOOGLE_SERVICE_ACCOUNT").map(|account| {
                format!("{iam}/v1/projects/-/serviceAccounts/{account}:generateAccessToken")
            });
            let settings = "GOOGLE_WORKLOAD_IDENTITY_PROVIDER, the roles that it is granted, and the `aud` of GOOGLE_ID_TOKEN";
            return Ok(Some((
                TokenSource::GoogleFederation {
                    request,
                    impersonation_url,
                },
                settings,
            )));
        }
        if let Some(path) = env.get("GOOGLE_APPLICATION_CREDENTIALS") {
            let settings =
                "the file that GOOGLE_APPLICATION_CREDENTIALS names, and the roles of its account";
            return Ok(Some((TokenSource::GoogleFile(path.into()), settings)));
        }
        let in_home = env
            .get("HOME")
            .map(|home| PathBuf::from(home).join(".config/gcloud"));
        let gcloud = env.get("CLOUDSDK_CONFIG").map(PathBuf::from).or(in_home);
        Ok(gcloud.filter(|_| !env.in_ci()).map(|directory| {
            let path = directory.join("application_default_credentials.json");
            (
                TokenSource::GoogleFile(path),
                "that you have run `gcloud auth application-default login`",
            )
        }))
    }

    fn entra(&mut self) -> Result<Option<(TokenSource, &'static str)>, SetupError> {
        let env = self.env;
        let has_id_token = env.get("AZURE_FEDERATED_TOKEN").is_some();
        if !has_id_token && env.get("AZURE_CLIENT_ID").is_none() {
            return Ok(None);
        }
        let mut fields = vec![
            ("grant_type", "client_credentials".to_owned()),
            ("client_id", self.required("AZURE_CLIENT_ID")),
            ("scope", "https://ai.azure.com/.default".to_owned()),
        ];
        let (proof, settings) = match env.get("AZURE_CLIENT_SECRET").filter(|_| !has_id_token) {
            Some(secret) => (
                ("client_secret", Proof::Value(secret.into())),
                "AZURE_CLIENT_ID, its roles and AZURE_CLIENT_SECRET",
            ),
            None => {
                let kind = "urn:ietf:params:oauth:client-assertion-type:jwt-bearer";
                fields.push(("client_assertion_type", kind.to_owned()));
                (
                    ("client_assertion", self.id_token("AZURE_FEDERATED_TOKEN")),
                    "AZURE_CLIENT_ID, its roles, and that its federated credential matches AZURE_FEDERATED_TOKEN",
                )
            }
        };
        let authority =
            self.address("AZURE_AUTHORITY_HOST", "https://login.microsoftonline.com")?;
        let url = format!(
            "{authority}/{}/oauth2/v2.0/token",
            self.required("AZURE_TENANT_ID")
        );
        Ok(Some((
            TokenSource::Entra(TokenRequest { url, fields, proof }),
            settings,
        )))
    }

    fn anthropic(&mut self, base_url: &str) -> Option<(TokenSource, &'static str)> {
        let rule = self.env.get("ANTHROPIC_FEDERATION_RULE_ID")?;
        let mut fields = vec![
            ("grant_type", JWT_BEARER_GRANT.to_owned()),
            ("federation_rule_id", rule.to_owned()),
            (
                "organization_id",
                self.required("ANTHROPIC_ORGANIZATION_ID"),
            ),
        ];
        for (field, name) in [
            ("service_account_id", "ANTHROPIC_SERVICE_ACCOUNT_ID"),
            ("workspace_id", "ANTHROPIC_WORKSPACE_ID"),
        ] {
            fields.extend(self.env.get(name).map(|value| (field, value.to_owned())));
        }
        let request = TokenRequest {
            url: format!("{base_url}/oauth/token"),
            fields,
            proof: ("assertion", self.id_token("ANTHROPIC_IDENTITY_TOKEN")),
        };
        let settings = "ANTHROPIC_FEDERATION_RULE_ID, and the `aud` of ANTHROPIC_IDENTITY_TOKEN";
        Some((TokenSource::Anthropic(request), settings))
    }

    fn required(&mut self, name: &str) -> String {
        let value = variable(self.env, name);
        if value.is_none() {
            self.missing.push(name.to_owned());
        }
        value.unwrap_or_default().to_owned()
    }

    /// From the variable, or else from the file that the same name with `_FILE` gives.
    fn id_token(&mut self, name: &str) -> Proof {
        match self.env.get(&format!("{name}_FILE")) {
            Some(path) if self.env.get(name).is_none() => Proof::File(path.into()),
            _ => Proof::Value(self.required(name).into()),
        }
    }

    fn address(&self, name: &str, usual: &str) -> Result<String, SetupError> {
        let Some(given) = self.env.get(name) else {
            return Ok(usual.to_owned());
        };
        let scheme = if given.contains("://") {
            ""
        } else {
            "https://"
        };
        let url = format!("{scheme}{}", given.trim_end_matches('/'));
        match is_base_url(&url) {
            true => Ok(url),
            false => Err(SetupError(format!("{name} must be a URL such as {usual}."))),
        }
    }
}
