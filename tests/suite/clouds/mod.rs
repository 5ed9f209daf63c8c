//! Credentials that expire: the clouds' sign-ins, `token_command`, and a company's sign-in.

mod login;
mod stand_in;

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;

use self::stand_in::*;
use crate::resilience::read;
use crate::rig::gitlab::{JOB_TOKEN, TOKEN};
use crate::rig::job::Job;
use crate::rig::model::{submit, use_tool};
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::world::World;

/// Sets a list such as `A=1 B=2`, and the address of every cloud service.
fn on_cloud<'w>(job: Job<'w>, cloud: &Cloud, variables: &str) -> Job<'w> {
    let claude = format!("{VERTEX}/publishers/anthropic/models");
    let gemini = format!("{VERTEX}/endpoints/openapi");
    let paths = [
        ("BEDROCK_BASE_URL", "/bedrock/anthropic/v1"),
        ("AWS_ENDPOINT_URL_STS", "/aws"),
        ("VERTEX_BASE_URL", &claude),
        ("VERTEX_GEMINI_BASE_URL", &gemini),
        ("GEMINI_BASE_URL", "/v1beta/openai"),
        ("GOOGLE_STS_URL", ""),
        ("GOOGLE_IAM_CREDENTIALS_URL", ""),
        ("FOUNDRY_BASE_URL", "/foundry/anthropic/v1"),
        ("AZURE_OPENAI_BASE_URL", "/openai/v1"),
        ("AZURE_AUTHORITY_HOST", ""),
        ("ANTHROPIC_BASE_URL", "/anthropic/v1"),
    ];
    let job = job.unset("TRIBUNAL_CONFIG").unset("RIG_KEY");
    let job = paths.iter().fold(job, |job, (name, path)| {
        job.env(name, format!("{}{path}", cloud.url))
    });
    let pairs = variables
        .split_whitespace()
        .filter_map(|pair| pair.split_once('='));
    pairs.fold(job, |job, (name, value)| job.env(name, value))
}

fn text_under(folder: &Path) -> String {
    let paths = fs::read_dir(folder)
        .into_iter()
        .flatten()
        .map(|entry| entry.unwrap().path());
    let text = |path: &Path| fs::read_to_string(path).unwrap_or_else(|_| text_under(path));
    paths.map(|path| text(&path)).collect()
}

#[track_caller]
fn assert_shows_no_secret(run: &Run) {
    let prompts: Vec<String> = run.calls.iter().map(|call| call.text()).collect();
    let shown = format!(
        "{}{}{}{prompts:?}{:?}",
        run.stdout,
        run.stderr,
        text_under(&run.out),
        run.opencode_environments
    );
    for secret in [ISSUED, ID_TOKEN, SECRET, "bedrock-api-key-"] {
        assert!(
            !shown.contains(secret),
            "{secret} is shown:\n{}{}",
            run.stderr,
            run.stdout
        );
    }
}

/// A job with these variables posts a review. A token, if there is one, expires after the first answer.
fn reviews(variables: &str, has_token: bool) {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    cloud.record.lock().unwrap().expires_halfway = true;
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [read(), submit([sample::skipped_page()])]);
    let run = on_cloud(world.ci(&mr), &cloud, variables)
        .arg("--verbose")
        .run()
        .exits(0);
    assert!(mr.approved() && mr.threads().len() == 1);
    assert!(run.report()["cost_usd"].as_f64().unwrap() > 0.0);
    let record = cloud.record.lock().unwrap();
    let expected = if has_token { (2, 1, 3) } else { (0, 0, 3) };
    assert_eq!((record.issued, record.refused, record.answered), expected);
    assert!(!run.opencode_environments.is_empty());
    assert_shows_no_secret(&run);
}

#[test]
fn bedrock_reviews_from_an_id_token() {
    reviews(
        &format!(
            "TRIBUNAL_MODEL=bedrock AWS_REGION=eu-west-1 AWS_ROLE_ARN={ROLE} AWS_WEB_IDENTITY_TOKEN={ID_TOKEN}"
        ),
        true,
    );
}

#[test]
fn vertex_reviews_from_an_id_token() {
    let federation =
        format!("GOOGLE_WORKLOAD_IDENTITY_PROVIDER={POOL} GOOGLE_SERVICE_ACCOUNT={ACCOUNT}");
    reviews(
        &format!("TRIBUNAL_MODEL=vertex {federation} GOOGLE_ID_TOKEN={ID_TOKEN}"),
        true,
    );
}

#[test]
fn foundry_reviews_from_an_id_token() {
    reviews(
        &format!(
            "TRIBUNAL_MODEL=foundry AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client AZURE_FEDERATED_TOKEN={ID_TOKEN}"
        ),
        true,
    );
}

#[test]
fn the_gemini_api_reviews_with_its_key_alone() {
    reviews(&format!("GEMINI_API_KEY={SECRET}"), false);
}

/// `tribunal doctor`, which needs no GitLab, and whose check of OpenCode fails at once.
fn doctor<'w>(world: &'w World, cloud: &Cloud, variables: &str) -> Job<'w> {
    world.model.script(
        "doctor",
        [use_tool("submit_findings", json!({"findings": []}))],
    );
    let job = world
        .tribunal(&["doctor"])
        .env("TRIBUNAL_OPENCODE", "missing");
    on_cloud(job, cloud, variables).unset("GITLAB_TOKEN")
}

#[test]
fn every_other_usual_credential_reaches_the_models_with_one_token() {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    let key = Command::new("openssl")
        .args(["genpkey", "-algorithm", "RSA"])
        .output();
    let key = String::from_utf8(key.unwrap().stdout).unwrap();
    cloud.record.lock().unwrap().key_file = world.write("key.pem", &key);
    let (url, id_token) = (&cloud.url, world.write("jwt", format!("{ID_TOKEN}\n")));
    let google = |provider: &str, mut file: serde_json::Value| {
        file["token_uri"] = json!(format!("{url}/google/token"));
        let file = world.write("google.json", file.to_string());
        format!(
            "TRIBUNAL_MODEL={provider} GOOGLE_APPLICATION_CREDENTIALS={}",
            file.display()
        )
    };
    let impersonation =
        format!("{url}/v1/projects/-/serviceAccounts/{ACCOUNT}:generateAccessToken");
    let entra = "AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=client";
    #[rustfmt::skip]
    let cases = [
        (0, format!("TRIBUNAL_MODEL=bedrock AWS_REGION=eu-west-1 AWS_ACCESS_KEY_ID=AKIATEST AWS_SECRET_ACCESS_KEY={SECRET}")),
        (1, google("vertex-gemini", json!({"type": "service_account", "client_email": ACCOUNT, "private_key_id": "key-1", "private_key": key}))),
        (1, google("vertex", json!({"type": "authorized_user", "client_id": "gcloud", "client_secret": "public", "refresh_token": SECRET}))),
        (1, google("vertex", json!({"type": "external_account", "audience": format!("//iam.googleapis.com/{POOL}"), "token_url": format!("{url}/v1/token"),
            "credential_source": {"file": id_token}, "service_account_impersonation_url": impersonation}))),
        (0, format!("ANTHROPIC_FOUNDRY_API_KEY={SECRET}")),
        (1, format!("TRIBUNAL_MODEL=foundry {entra} AZURE_CLIENT_SECRET={SECRET}")),
        (1, format!("TRIBUNAL_MODEL=azure {entra} AZURE_FEDERATED_TOKEN_FILE={}", id_token.display())),
        (1, format!("TRIBUNAL_MODEL=anthropic ANTHROPIC_FEDERATION_RULE_ID=rule ANTHROPIC_ORGANIZATION_ID=org ANTHROPIC_IDENTITY_TOKEN={ID_TOKEN}")),
    ];
    for (tokens, variables) in cases {
        let run = doctor(&world, &cloud, &variables).run();
        let fine = run.stdout.matches(" calls tools.").count();
        assert!(
            fine >= 4 && run.stdout.contains("1 problem, 0 warnings"),
            "{variables}\n{}",
            run.stdout
        );
        assert_eq!(
            std::mem::take(&mut cloud.record.lock().unwrap().issued),
            tokens,
            "{variables}"
        );
        assert_shows_no_secret(&run);
    }
}

#[test]
fn a_refused_id_token_stops_the_run_with_the_services_reason() {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    let mr = sample::open(&world.project, Size::Trivial);
    let variables = format!(
        "TRIBUNAL_MODEL=foundry AZURE_TENANT_ID=tenant AZURE_CLIENT_ID=other AZURE_FEDERATED_TOKEN={ID_TOKEN}"
    );
    let run = on_cloud(world.ci(&mr), &cloud, &variables).run().exits(2);
    assert!(
        run.stderr.contains("No match for") && run.stderr.contains("check AZURE_CLIENT_ID"),
        "{}",
        run.stderr
    );
    assert!(!mr.approved() && run.report()["cost_usd"] == 0.0);
    assert_shows_no_secret(&run);
}

#[test]
fn a_token_command_runs_apart_from_gitlab_and_its_output_is_never_shown() {
    let world = crate::world();
    let cloud = Cloud::start(&world);
    let log = world.write("log", "");
    let run_with = |provider: &str, script: &str| {
        fs::write(&log, "").unwrap();
        let command = json!([
            "sh",
            "-c",
            format!("pwd >> $0; env >> $0.env; cat; {script}"),
            log
        ]);
        let config = world.write(
            "operator.toml",
            format!("providers.{provider}.token_command = {command}"),
        );
        let variables = format!(
            "AWS_REGION=eu-west-1 CI_JOB_TOKEN={JOB_TOKEN} CLONE=https://ci:{TOKEN}@host VAULT_ROLE=review"
        );
        let job = doctor(&world, &cloud, &variables).env("GITLAB_TOKEN", TOKEN);
        let run = job.env("TRIBUNAL_CONFIG", config).run();
        assert_shows_no_secret(&run);
        (run.stdout, fs::read_to_string(&log).unwrap())
    };

    let (shown, folders) = run_with(
        "foundry",
        &format!("wc -l < $0 | grep -qx 1 && echo {ISSUED}0 || echo ' {ISSUED}7'"),
    );
    assert!(
        shown.contains("foundry/claude-opus-5-5 calls tools"),
        "{shown}"
    );
    assert_eq!(
        folders, "/\n/\n",
        "once for all models, and once more after the refusal"
    );
    let variables = fs::read_to_string(log.with_extension("env")).unwrap();
    assert!(
        variables.contains("VAULT_ROLE=review")
            && !variables.contains(TOKEN)
            && !variables.contains(JOB_TOKEN)
    );

    let keys = json!({"Version": 1, "AccessKeyId": "AKIATEST", "SecretAccessKey": SECRET});
    for (provider, script, expected) in [
        (
            "bedrock",
            format!("echo '{keys}'"),
            "bedrock/global.anthropic.claude-opus-5-5 calls tools",
        ),
        (
            "foundry",
            format!("echo {ISSUED}0"),
            "refused the credentials (HTTP 401 The token [redacted] is wrong",
        ),
        (
            "foundry",
            format!("echo {ISSUED}1; echo sealed {ISSUED}1 >&2; exit 3"),
            "exit status: 3: sealed [redacted]); check token_command",
        ),
        (
            "foundry",
            format!("echo {ISSUED}1; echo more"),
            "not a single line",
        ),
        ("foundry", "true".to_owned(), "the token is empty"),
        ("foundry", "yes".to_owned(), "printed more than"),
    ] {
        let (shown, _) = run_with(provider, &script);
        assert!(shown.contains(expected), "{shown}");
    }
}
