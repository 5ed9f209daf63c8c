//! A cloud on 127.0.0.1: its token services, and a front that checks each model request before the scripted
//! model answers it. The checks follow the vendors' SDKs, and share no code with the program.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;
use std::sync::{Arc, Mutex};

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE_NO_PAD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::rig::model::API_KEY;
use crate::rig::server::{Reply, Request, Server, send};
use crate::rig::world::World;

pub const ID_TOKEN: &str = "the-id-token-of-this-job";
pub const SECRET: &str = "a-long-lived-secret";
/// Every token and temporary credential begins with it.
pub const ISSUED: &str = "issued-";
pub const ROLE: &str = "arn:aws:iam::111122223333:role/review";
pub const POOL: &str = "projects/1/locations/global/workloadIdentityPools/ci/providers/gitlab";
pub const ACCOUNT: &str = "review@shop.iam.gserviceaccount.com";
pub const VERTEX: &str = "/v1/projects/shop/locations/global";
const GOOGLE_SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const JWT_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";

type Fields = BTreeMap<String, String>;

#[derive(Default)]
pub struct Record {
    pub issued: usize,
    pub answered: usize,
    pub refused: usize,
    /// Tokens up to this number have expired.
    expired: usize,
    /// The token that was issued first expires with the first answer.
    pub expires_halfway: bool,
    /// A service account's private key, in PEM form.
    pub key_file: PathBuf,
}

pub struct Cloud {
    pub url: String,
    pub record: Arc<Mutex<Record>>,
    _server: Server,
}

impl Cloud {
    pub fn start(world: &World) -> Self {
        let record = Arc::new(Mutex::new(Record::default()));
        let (shared, model) = (record.clone(), world.model.url.clone());
        let server = Server::start(move |request| {
            let record = &mut shared.lock().unwrap();
            token_service(&request, record).unwrap_or_else(|| front(&request, record, &model))
        });
        Self {
            url: server.url.clone(),
            record,
            _server: server,
        }
    }
}

fn pairs(text: &[u8]) -> Fields {
    url::form_urlencoded::parse(text).into_owned().collect()
}

fn has(fields: &Fields, expected: &[(&str, &str)]) -> bool {
    expected
        .iter()
        .all(|(name, value)| fields.get(*name).is_some_and(|given| given == value))
}

fn token_service(request: &Request, record: &mut Record) -> Option<Reply> {
    let is_form = request.header("content-type") == "application/x-www-form-urlencoded";
    let (form, body) = (
        pairs(if is_form { &request.body } else { b"" }),
        request.json(),
    );
    let token = format!("{ISSUED}{}", record.issued + 1);
    let oauth = |token: &str| Reply::json(200, json!({"access_token": token, "expires_in": 3599}));
    let end = (chrono::Utc::now() + chrono::TimeDelta::hours(1)).to_rfc3339();
    let impersonation = format!("/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken");
    #[rustfmt::skip]
    let (is_right, reply) = match request.path.as_str() {
        "/aws/" => (
            has(&form, &[("Action", "AssumeRoleWithWebIdentity"), ("Version", "2011-06-15"), ("RoleArn", ROLE), ("WebIdentityToken", ID_TOKEN)])
                && form.contains_key("RoleSessionName"),
            Reply::bytes(200, format!(
                "<AssumeRoleWithWebIdentityResponse><AssumeRoleWithWebIdentityResult><Credentials>\n<AccessKeyId>ASIATEST</AccessKeyId>\
                 <SecretAccessKey>{token}-secret</SecretAccessKey><SessionToken>{token}</SessionToken><Expiration>{end}</Expiration>\
                 </Credentials></AssumeRoleWithWebIdentityResult></AssumeRoleWithWebIdentityResponse>"
            )),
        ),
        "/v1/token" if has(&form, &[
            ("grant_type", "urn:ietf:params:oauth:grant-type:token-exchange"), ("audience", &format!("//iam.googleapis.com/{POOL}")),
            ("scope", GOOGLE_SCOPE), ("subject_token", ID_TOKEN), ("subject_token_type", "urn:ietf:params:oauth:token-type:jwt"),
            ("requested_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ]) => return Some(oauth("issued-to-the-pool")),
        "/v1/token" => (false, oauth("")),
        path if path == impersonation => (
            request.header("authorization") == "Bearer issued-to-the-pool" && body["scope"] == json!([GOOGLE_SCOPE]) && body["lifetime"] == "3600s",
            Reply::json(200, json!({"accessToken": token, "expireTime": end})),
        ),
        "/google/token" => (
            has(&form, &[("grant_type", "refresh_token"), ("client_id", "gcloud"), ("client_secret", "public"), ("refresh_token", SECRET)])
                || has(&form, &[("grant_type", JWT_GRANT)]) && is_signed_by_the_account(&form["assertion"], record),
            oauth(&token),
        ),
        "/tenant/oauth2/v2.0/token" => (
            has(&form, &[("grant_type", "client_credentials"), ("client_id", "client"), ("scope", "https://ai.azure.com/.default")])
                && (has(&form, &[("client_secret", SECRET)])
                    || has(&form, &[("client_assertion", ID_TOKEN), ("client_assertion_type", "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")])),
            oauth(&token),
        ),
        "/anthropic/v1/oauth/token" => (
            body == json!({"grant_type": JWT_GRANT, "assertion": ID_TOKEN, "federation_rule_id": "rule", "organization_id": "org"})
                && request.header("anthropic-beta") == "oauth-2025-04-20,oidc-federation-2026-04-01",
            oauth(&token),
        ),
        _ => return None,
    };
    if !is_right || request.method != "POST" {
        let description = format!("No match for {:?}", form.values().collect::<Vec<_>>());
        return Some(Reply::json(
            400,
            json!({"error": "invalid_grant", "error_description": description}),
        ));
    }
    record.issued += 1;
    Some(reply)
}

fn is_signed_by_the_account(jwt: &str, record: &Record) -> bool {
    let (message, signature) = jwt.rsplit_once('.').unwrap();
    let decode = |part| BASE64_URL_SAFE_NO_PAD.decode(part).unwrap();
    let parts: Vec<Value> = message
        .split('.')
        .map(|part| serde_json::from_slice(&decode(part)).unwrap())
        .collect();
    let (header, claims, folder) = (&parts[0], &parts[1], record.key_file.parent().unwrap());
    std::fs::write(folder.join("message"), message).unwrap();
    std::fs::write(folder.join("signature"), decode(signature)).unwrap();
    let verified = Command::new("openssl")
        .args(["dgst", "-sha256", "-prverify"])
        .arg(&record.key_file)
        .args(["-signature", "signature", "message"])
        .current_dir(folder)
        .output();
    let now = chrono::Utc::now().timestamp();
    verified.unwrap().status.success()
        && *header == json!({"typ": "JWT", "alg": "RS256", "kid": "key-1"})
        && [&claims["iss"], &claims["scope"], &claims["aud"]]
            == [ACCOUNT, GOOGLE_SCOPE, "https://oauth2.googleapis.com/token"]
        && claims["iat"].as_i64() <= Some(now)
        && (now + 1..=now + 3600).contains(&claims["exp"].as_i64().unwrap())
}

fn hex(bytes: impl AsRef<[u8]>) -> String {
    bytes
        .as_ref()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

fn hmac(key: &[u8], message: &str) -> Vec<u8> {
    let pad =
        |mask: u8| -> Vec<u8> { (0..64).map(|at| key.get(at).unwrap_or(&0) ^ mask).collect() };
    let inner = Sha256::digest([&pad(0x36), message.as_bytes()].concat());
    Sha256::digest([&pad(0x5c), &inner[..]].concat()).to_vec()
}

/// Checks a Bedrock key's signature, and returns the session token or the long-lived secret behind it.
fn signer_of(key: &str) -> Option<String> {
    let url = String::from_utf8(
        BASE64_STANDARD
            .decode(key.strip_prefix("bedrock-api-key-")?)
            .ok()?,
    )
    .ok()?;
    let query = url
        .strip_prefix("bedrock.amazonaws.com/?")?
        .strip_suffix("&Version=1")?;
    let fields = pairs(query.as_bytes());
    let session = fields.get("X-Amz-Security-Token");
    let (id, secret) = session.map_or(("AKIATEST", SECRET.to_owned()), |token| {
        ("ASIATEST", format!("{token}-secret"))
    });
    let time = fields.get("X-Amz-Date")?;
    let scope = format!("{}/eu-west-1/bedrock/aws4_request", &time[..8]);
    let mut signed: Vec<&str> = query
        .split('&')
        .filter(|pair| !pair.starts_with("X-Amz-Signature="))
        .collect();
    signed.sort_unstable();
    let canonical = format!(
        "POST\n/\n{}\nhost:bedrock.amazonaws.com\n\nhost\n{}",
        signed.join("&"),
        hex(Sha256::digest(""))
    );
    let signing_key = scope
        .split('/')
        .fold(format!("AWS4{secret}").into_bytes(), |key, part| {
            hmac(&key, part)
        });
    let signature = hmac(
        &signing_key,
        &format!(
            "AWS4-HMAC-SHA256\n{time}\n{scope}\n{}",
            hex(Sha256::digest(canonical))
        ),
    );
    let expected = [
        ("Action", "CallWithBearerToken"),
        ("X-Amz-Credential", &format!("{id}/{scope}")),
        ("X-Amz-Signature", &hex(signature)),
    ];
    has(&fields, &expected).then(|| session.cloned().unwrap_or(secret))
}

fn front(request: &Request, record: &mut Record, model_url: &str) -> Reply {
    let mut body = request.json();
    let model = body["model"].as_str().unwrap_or_default().to_owned();
    let bearer = request
        .header("authorization")
        .strip_prefix("Bearer ")
        .map(str::to_owned);
    let key = request.header("x-api-key");
    let on_vertex = request
        .path
        .strip_prefix(&format!("{VERTEX}/publishers/anthropic/models/"));
    let (token, route) = match (
        request.path.as_str(),
        on_vertex.and_then(|rest| rest.strip_suffix(":streamRawPredict")),
    ) {
        (_, Some(name))
            if model.is_empty()
                && body["anthropic_version"] == "vertex-2023-10-16"
                && body["stream"] == true =>
        {
            body["model"] = json!(name);
            (bearer, "messages")
        }
        ("/bedrock/anthropic/v1/messages", _) if model.starts_with("global.anthropic.claude-") => {
            (signer_of(key), "messages")
        }
        ("/foundry/anthropic/v1/messages" | "/company/v1/messages", _) => (
            bearer.xor(Some(key.to_owned()).filter(|key| !key.is_empty())),
            "messages",
        ),
        ("/anthropic/v1/messages", _) if request.header("anthropic-beta") == "oauth-2025-04-20" => {
            (bearer, "messages")
        }
        ("/openai/v1/responses", _) if request.header("api-key").is_empty() => {
            (bearer, "responses")
        }
        ("/v1beta/openai/chat/completions", _) if model.starts_with("gemini-") => {
            (bearer, "chat/completions")
        }
        (path, _)
            if path == format!("{VERTEX}/endpoints/openapi/chat/completions")
                && model.starts_with("google/gemini-") =>
        {
            (bearer, "chat/completions")
        }
        _ => {
            return Reply::json(
                404,
                json!({"error": {"message": "No such route, model or body"}}),
            );
        }
    };
    let token = token.unwrap_or_default();
    let number = token
        .strip_prefix(ISSUED)
        .and_then(|number| number.parse::<usize>().ok());
    if token != SECRET && number.is_none_or(|number| number <= record.expired) {
        record.refused += 1;
        let status = if request.path.starts_with("/bedrock") {
            403
        } else {
            401
        };
        return Reply::json(
            status,
            json!({"error": {"message": format!("The token {token} is wrong or has expired")}}),
        );
    }
    record.answered += 1;
    record.expired = usize::from(record.expires_halfway);
    let passed_on =
        ["x-tribunal-agent", "anthropic-version"].map(|name| (name, request.header(name)));
    let headers = [&passed_on[..], &[("x-api-key", API_KEY)]].concat();
    let answer = send(
        "POST",
        &format!("{model_url}/v1/{route}"),
        &headers,
        body.to_string().into(),
    );
    Reply::bytes(answer.status, answer.text())
}
