//! Which address and which credentials a cloud's variables lead to, and what a company's document may set.

use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::*;

/// `variables` is a list such as `A=1 B=2`.
fn provider(operator: &str, name: &str, variables: &str) -> Provider {
    let pairs: Vec<_> = variables
        .split(' ')
        .filter_map(|pair| pair.split_once('='))
        .collect();
    let routes = routes(operator, Some(name), &pairs);
    Provider::clone(&routes.chain("any", ModelClass::Top)[0].provider)
}

#[test]
fn each_cloud_has_the_address_of_its_region() {
    let claude = |host: &str, location: &str| {
        format!(
            "https://{host}.googleapis.com/v1/projects/p/locations/{location}/publishers/anthropic/models"
        )
    };
    #[rustfmt::skip]
    let cases = [
        ("bedrock", "AWS_DEFAULT_REGION=eu-west-1", "https://bedrock-runtime.eu-west-1.amazonaws.com/anthropic/v1".into()),
        ("vertex", "GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=global", claude("aiplatform", "global")),
        ("vertex", "GOOGLE_CLOUD_PROJECT=p GOOGLE_CLOUD_LOCATION=eu", claude("aiplatform.eu.rep", "eu")),
        ("vertex", "ANTHROPIC_VERTEX_PROJECT_ID=p CLOUD_ML_REGION=us-east5", claude("us-east5-aiplatform", "us-east5")),
        ("foundry", "ANTHROPIC_FOUNDRY_RESOURCE=r", "https://r.services.ai.azure.com/anthropic/v1".into()),
    ];
    for (name, variables, expected) in cases {
        assert_eq!(provider("", name, variables).base_url, expected);
    }
}

#[test]
fn a_command_comes_before_a_key_and_a_key_before_the_clouds_sign_in() {
    let command = "providers.bedrock.token_command = ['vault']";
    #[rustfmt::skip]
    let cases = [
        (command, "AWS_BEARER_TOKEN_BEDROCK=k", "program: \"vault\""),
        ("", "AWS_BEARER_TOKEN_BEDROCK=k AWS_PROFILE=p", "None"),
        ("", "AWS_ACCESS_KEY_ID=i AWS_SECRET_ACCESS_KEY=s AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN=t", "https://sts.r-1.amazonaws.com/"),
        ("", "AWS_ACCESS_KEY_ID=i AWS_SECRET_ACCESS_KEY=s AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN_FILE=/t", "AwsKeys"),
        ("", "AWS_ROLE_ARN=r AWS_WEB_IDENTITY_TOKEN_FILE=/t", "File(\"/t\")"),
        ("", "AWS_PROFILE=p", "export-credentials"),
        ("providers.bedrock.api_key_env = ''", "AWS_PROFILE=p", "None"),
    ];
    for (operator, variables, expected) in cases {
        let provider = provider(operator, "bedrock", &format!("AWS_REGION=r-1 {variables}"));
        assert_eq!(provider.missing, [""; 0]);
        assert_says(format!("{:?}", provider.sign_in), &[expected]);
    }
}

#[test]
fn a_sign_in_that_is_half_set_up_names_what_it_lacks() {
    #[rustfmt::skip]
    let cases = [
        ("bedrock", "AWS_ROLE_ARN=r", "AWS_REGION, AWS_WEB_IDENTITY_TOKEN"),
        ("bedrock", "AWS_REGION=r", "AWS_ROLE_ARN (or AWS_ACCESS_KEY_ID, or AWS_PROFILE, or AWS_BEARER_TOKEN_BEDROCK)"),
        ("vertex", "GOOGLE_ID_TOKEN=t", "GOOGLE_CLOUD_PROJECT, GOOGLE_CLOUD_LOCATION, GOOGLE_WORKLOAD_IDENTITY_PROVIDER"),
        ("foundry", "ANTHROPIC_FOUNDRY_RESOURCE=r AZURE_FEDERATED_TOKEN=t", "AZURE_CLIENT_ID, AZURE_TENANT_ID"),
        ("anthropic", "ANTHROPIC_FEDERATION_RULE_ID=r", "ANTHROPIC_ORGANIZATION_ID, ANTHROPIC_IDENTITY_TOKEN"),
    ];
    for (name, variables, missing) in cases {
        assert_eq!(provider("", name, variables).missing.join(", "), missing);
    }
}

#[test]
fn a_clouds_preset_does_not_disturb_an_operators_own_choice() {
    let own = "providers.bedrock = { protocol = 'openai-chat', base_url = 'http://127.0.0.1:9' }";
    let proxy = provider(own, "bedrock/model", "AWS_PROFILE=p");
    assert!(proxy.missing.is_empty() && proxy.sign_in.is_none());
    let top = routes("[providers.azure]", None, &[("GEMINI_API_KEY", "k")]).top;
    assert_eq!(top.unwrap(), "azure/gpt-6.1-sol");
}

#[test]
fn only_the_operator_names_a_command() {
    let refusal = repository(&operator(ACME), "providers.acme.token_command = ['sh']").err();
    assert_says(refusal.unwrap(), &["Only the operator"]);
}

fn company_settings(config: &Value, allowed_hosts: &[&str]) -> Result<CompanySettings, String> {
    let hosts = allowed_hosts.iter().map(|host| (*host).to_owned());
    let company = Company::new("https://ai.example.com/", hosts.collect()).unwrap();
    let document = json!({"auth": {"env": "TOKEN"}, "config": config}).to_string();
    let discovery = Discovery::parse(&company, document.as_bytes()).unwrap();
    discovery.settings("the-token").map_err(|error| error.0)
}

#[test]
fn a_companys_document_gives_providers_and_models_and_keeps_personal_keys_out() {
    let options = json!({"baseURL": "https://ai.example.com/v1", "headers": {"CF-Access-Token": "{env:TOKEN}", "X-Team": "platform"}});
    let coder = json!({"id": "coder-2", "limit": {"context": 128_000, "output": 64_000}, "cost": {"input": 1, "output": 4}});
    let config = json!({
        "model": "anthropic/claude-opus-5-5", "small_model": "own/coder", "disabled_providers": ["openai"], "plugin": ["x"],
        "provider": {"anthropic": {"options": options}, "openai": {"options": options}, "own": {"options": options, "models": {"coder": coder}}},
    });
    let settings = company_settings(&config, &[]).unwrap();
    let personal = [
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_FEDERATION_RULE_ID",
        "OPENAI_API_KEY",
    ];
    let personal = personal.map(|name| (name.to_owned(), "personal".to_owned()));
    let env = settings.variables.into_iter().chain(personal).collect();
    let layers = Layers::new(Some(&settings.file), Overrides::default(), &env).unwrap();
    let routes = layers.config().unwrap().routes;
    assert!(routes.models.keys().all(|id| !id.starts_with("openai/")));

    let top = &routes.chain("any", ModelClass::Top)[0];
    let [credential] = &top.provider.credentials[..] else {
        panic!("{top:?}")
    };
    assert_eq!(
        (&*credential.header, credential.value.expose_secret()),
        ("cf-access-token", "the-token")
    );
    assert_eq!(
        (&*top.provider.base_url, &*top.provider.headers["x-team"]),
        ("https://ai.example.com/v1", "platform")
    );
    assert!(top.price.is_some() && top.provider.sign_in.is_none() && routes.can_call(top));
    let light = &routes.chain("any", ModelClass::Light)[0];
    assert_eq!(
        (&*light.name, light.context, light.max_output),
        ("coder-2", 128_000, 32_000)
    );
    assert_eq!(
        (light.provider.protocol, light.price.unwrap().output),
        (Protocol::OpenaiChat, 4.0)
    );
}

#[test]
fn a_companys_document_gets_no_other_secret_and_sends_the_token_to_no_other_host() {
    let with = |url: &str, key: &str| json!({"provider": {"anthropic": {"options": {"baseURL": url, "apiKey": key}}}});
    let elsewhere = with("https://other.example.com/v1", "{env:TOKEN}");
    for (config, reason) in [
        (&elsewhere, "--allow-host other.example.com"),
        (
            &with("http://ai.example.com/v1", "{env:TOKEN}"),
            "no plain https://",
        ),
        (
            &with("https://ai.example.com/${GITLAB_TOKEN}", "x"),
            "no plain https://",
        ),
        (
            &with("https://ai.example.com", "{env:GITLAB_TOKEN}"),
            "a variable other than TOKEN",
        ),
        (
            &with("https://ai.example.com", "{file:~/.netrc}"),
            "asks for a file",
        ),
        (&json!("nonsense"), "offers no model"),
    ] {
        assert_says(company_settings(config, &[]).err().unwrap(), &[reason]);
    }
    assert!(company_settings(&elsewhere, &["other.example.com"]).is_ok());
    assert!(Company::new("http://ai.example.com", Vec::new()).is_err());
}

#[test]
fn an_operators_own_key_and_address_are_not_mixed_with_a_clouds_variables() {
    let proxy =
        "[providers.azure]\nbase_url = 'https://proxy.example/v1'\napi_key_env = 'PROXY_KEY'";
    let deployment = "AZURE_CLIENT_ID=c AZURE_CLIENT_SECRET=s AZURE_TENANT_ID=t";
    let azure = provider(proxy, "azure/gpt-6.1-sol", deployment);
    assert!(azure.sign_in.is_none() && azure.missing == ["PROXY_KEY"]);

    let own = "providers.openai.base_url = 'https://${AWS_DEFAULT_REGION}.example/v1'";
    let openai = provider(own, "openai", "AWS_DEFAULT_REGION=named AWS_REGION=other");
    assert_eq!(openai.base_url, "https://named.example/v1");
}
