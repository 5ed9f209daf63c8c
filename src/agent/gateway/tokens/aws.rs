//! Turns AWS credentials into a short-term Bedrock key, which is a presigned URL in base64
//! (<https://github.com/aws/aws-bedrock-token-generator-python>). Making one needs no request.

use std::time::{Duration, SystemTime};

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    SignableBody, SignableRequest, SignatureLocation, SigningSettings, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use reqwest::Client;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

use super::service::{no_token, post_form, xml_text};
use super::{IssuedToken, failed, life_until};
use crate::agent::gateway::fault::ProviderError;
use crate::config::{AwsKeys, TokenRequest};

/// It is only signed, and never called.
const SIGNED_URL: &str = "https://bedrock.amazonaws.com/?Action=CallWithBearerToken";
const KEY_LIFE: Duration = Duration::from_secs(3600);

pub async fn assume_role(
    http: &Client,
    request: &TokenRequest,
    region: &str,
) -> Result<IssuedToken, ProviderError> {
    let xml = post_form(http, request).await?;
    from_fields(|name| xml_text(&xml, name), region)
}

/// What `aws configure export-credentials` or a `credential_process` prints.
pub fn from_process_output(json: &str, region: &str) -> Result<IssuedToken, ProviderError> {
    let output: Value = serde_json::from_str(json).unwrap_or_default();
    from_fields(|name| output[name].as_str(), region)
}

fn from_fields<'a>(
    field: impl Fn(&str) -> Option<&'a str>,
    region: &str,
) -> Result<IssuedToken, ProviderError> {
    let keys = AwsKeys {
        id: field("AccessKeyId").ok_or_else(no_token)?.to_owned(),
        secret: field("SecretAccessKey").ok_or_else(no_token)?.into(),
        session_token: field("SessionToken").map(SecretString::from),
    };
    bedrock_key(&keys, region, field("Expiration").and_then(life_until))
}

/// A key ends with the credentials that signed it.
pub fn bedrock_key(
    keys: &AwsKeys,
    region: &str,
    keys_life: Option<Duration>,
) -> Result<IssuedToken, ProviderError> {
    let url = presign(keys, region, SystemTime::now());
    let url = url.map_err(|error| failed(format!("the AWS credentials cannot sign: {error}")))?;
    let encoded =
        BASE64_STANDARD.encode(format!("{}&Version=1", url.trim_start_matches("https://")));
    Ok(IssuedToken {
        value: format!("bedrock-api-key-{encoded}").into(),
        life: KEY_LIFE.min(keys_life.unwrap_or(KEY_LIFE)),
    })
}

fn presign(keys: &AwsKeys, region: &str, now: SystemTime) -> anyhow::Result<String> {
    let session_token = keys
        .session_token
        .as_ref()
        .map(|token| token.expose_secret().to_owned());
    let identity = Credentials::new(
        &keys.id,
        keys.secret.expose_secret(),
        session_token,
        None,
        "tribunal",
    )
    .into();
    let mut settings = SigningSettings::default();
    settings.signature_location = SignatureLocation::QueryParams;
    settings.expires_in = Some(KEY_LIFE);
    let parameters = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name("bedrock")
        .time(now)
        .settings(settings)
        .build()?
        .into();
    let unsigned = SignableRequest::new(
        "POST",
        SIGNED_URL,
        std::iter::empty(),
        SignableBody::empty(),
    )?;
    let (instructions, _) = sign(unsigned, &parameters)?.into_parts();
    let mut request = http::Request::post(SIGNED_URL).body(())?;
    instructions.apply_to_request_http1x(&mut request);
    Ok(request.uri().to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The signatures are those of botocore 1.43.11, which AWS's generator signs with, for AWS's example key.
    #[test]
    fn the_signature_is_the_one_that_the_aws_sdk_makes() {
        for (session_token, signature) in [
            (
                None,
                "dbe14de8db52c375b051b6287626bc5b4da3048ce205143235d84afc9e3c798b",
            ),
            (
                Some("session/token+for=tests"),
                "36a991ec2f501e554fed52290691ae66a3c4f8b596f1ed8d6cc4995e05495b15",
            ),
        ] {
            let keys = AwsKeys {
                id: "AKIDEXAMPLE".into(),
                secret: "wJalrXUtnFEMI/K7MDENG+bPxRfiCYEXAMPLEKEY".into(),
                session_token: session_token.map(SecretString::from),
            };
            let new_year_2026 = SystemTime::UNIX_EPOCH + Duration::from_secs(1_767_225_600);
            let url = presign(&keys, "us-west-2", new_year_2026).unwrap();
            assert!(
                url.contains(&format!("&X-Amz-Signature={signature}")),
                "{url}"
            );
            let has_token = url.contains("&X-Amz-Security-Token=session%2Ftoken%2Bfor%3Dtests");
            assert_eq!(has_token, session_token.is_some());
        }
    }
}
