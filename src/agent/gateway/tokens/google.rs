//! Google's access tokens: for an ID token, a service account's key or a developer's login.

use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use reqwest::Client;
use rustls::SignatureScheme;
use rustls::pki_types::PrivateKeyDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::service::{no_token, oauth, read_text, send};
use super::{ASSUMED_LIFE, IssuedToken, failed, life_until};
use crate::agent::gateway::fault::ProviderError;
use crate::config::{GOOGLE_SCOPE, JWT_BEARER_GRANT, Proof, TokenRequest};

const TOKEN_URL: &str = "https://oauth2.googleapis.com/token";
const LIFE_SECONDS: i64 = 3600;

/// Exchanges the ID token, and then, given that address, trades the result for a service account's token.
pub async fn federate(
    http: &Client,
    request: &TokenRequest,
    impersonation_url: Option<&str>,
) -> Result<IssuedToken, ProviderError> {
    let federated = oauth(http, request).await?;
    let Some(url) = impersonation_url else {
        return Ok(federated);
    };
    let proof = federated.value.expose_secret();
    let body = json!({"scope": [GOOGLE_SCOPE], "lifetime": format!("{LIFE_SECONDS}s")});
    let answer = send(http.post(url).bearer_auth(proof).json(&body), proof).await?;
    let answer: Value = serde_json::from_str(&answer).unwrap_or_default();
    Ok(IssuedToken {
        value: answer["accessToken"].as_str().ok_or_else(no_token)?.into(),
        life: answer["expireTime"]
            .as_str()
            .and_then(life_until)
            .unwrap_or(ASSUMED_LIFE),
    })
}

pub async fn from_file(http: &Client, path: &Path) -> Result<IssuedToken, ProviderError> {
    let file: Value = serde_json::from_str(&read_text(path)?)
        .map_err(|_| failed("the credentials file is not JSON"))?;
    let text = |name: &str| match file[name].as_str() {
        Some(value) => Ok(value.to_owned()),
        None => Err(failed(format!("the credentials file has no `{name}`"))),
    };
    let url = text("token_uri").unwrap_or_else(|_| TOKEN_URL.to_owned());
    let id_token_file = file["credential_source"]["file"]
        .as_str()
        .map(PathBuf::from);
    let (fields, proof) = match (text("type")?.as_str(), id_token_file) {
        ("service_account", _) => {
            let assertion = signed_assertion(&file, &text("client_email")?);
            let assertion = assertion
                .ok_or_else(|| failed("the file's `private_key` is not an RSA key in PEM form"))?;
            (
                vec![("grant_type", JWT_BEARER_GRANT.to_owned())],
                ("assertion", assertion),
            )
        }
        ("authorized_user", _) => (
            vec![
                ("grant_type", "refresh_token".to_owned()),
                ("client_id", text("client_id")?),
                ("client_secret", text("client_secret")?),
            ],
            ("refresh_token", text("refresh_token")?),
        ),
        ("external_account", Some(id_token))
            if file["credential_source"]["format"]["type"] != "json" =>
        {
            let request = TokenRequest::google_exchange(
                text("token_url")?,
                text("audience")?,
                Proof::File(id_token),
            );
            return federate(
                http,
                &request,
                file["service_account_impersonation_url"].as_str(),
            )
            .await;
        }
        _ => {
            return Err(failed(
                "this kind of credentials file is not supported; a token_command that runs `gcloud auth print-access-token` can use it",
            ));
        }
    };
    let proof = (proof.0, Proof::Value(proof.1.into()));
    oauth(http, &TokenRequest { url, fields, proof }).await
}

/// A JWT, signed with RS256 by the library that TLS already needs.
fn signed_assertion(file: &Value, account: &str) -> Option<String> {
    let now = chrono::Utc::now().timestamp();
    let header = json!({"typ": "JWT", "alg": "RS256", "kid": file["private_key_id"].as_str().unwrap_or_default()});
    // Google's own libraries name this audience whatever the `token_uri`.
    let claims = json!({"iss": account, "aud": TOKEN_URL, "scope": GOOGLE_SCOPE, "iat": now, "exp": now + LIFE_SECONDS});
    let message = [header, claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()))
        .join(".");
    let key = PrivateKeyDer::from_pem_slice(file["private_key"].as_str()?.as_bytes()).ok()?;
    let key = rustls::crypto::aws_lc_rs::sign::any_supported_type(&key).ok()?;
    let signer = key.choose_scheme(&[SignatureScheme::RSA_PKCS1_SHA256])?;
    let signature = BASE64_URL_SAFE_NO_PAD.encode(signer.sign(message.as_bytes()).ok()?);
    Some(format!("{message}.{signature}"))
}
