use secrecy::ExposeSecret;

use super::*;

fn headers(model: &Model) -> Vec<String> {
    let line = |each: &Credential| format!("{}: {}", each.header, each.value.expose_secret());
    model.provider.credentials.iter().map(line).collect()
}

#[test]
fn the_first_key_that_is_set_is_the_whole_set_up() {
    let keys = [
        ("ANTHROPIC_API_KEY", " "),
        ("OPENAI_API_KEY", "one\n"),
        ("OPENROUTER_API_KEY", "two"),
    ];
    let openai = routes("", None, &keys);
    let top = &openai.chain("coordinator", ModelClass::Top)[0];
    assert_eq!(top.id, "openai/gpt-6.1-sol");
    assert_eq!(headers(top), ["authorization: Bearer one"]);
    assert!(openai.check("coordinator", ModelClass::Top).is_ok());
    assert!(openai.models.keys().all(|id| id.starts_with("openai/")));

    let router = routes("", None, &keys[2..]);
    let light = &router.chain("release", ModelClass::Light)[0];
    assert_eq!(light.name, "anthropic/claude-haiku-5.5");
}

#[test]
fn every_preset_with_defaults_gives_priced_models() {
    let presets = [
        "anthropic",
        "openai",
        "openrouter",
        "cloudflare-anthropic",
        "cloudflare-openai",
        "workers-ai",
        "azure",
        "bedrock",
        "vertex",
        "vertex-gemini",
        "gemini",
        "foundry",
    ];
    for name in presets {
        let routes = routes(&format!("[providers.{name}]"), None, &[]);
        for class in [ModelClass::Top, ModelClass::Standard, ModelClass::Light] {
            let chain = routes.chain("any", class);
            assert!(chain.len() > 1, "{name} has no failback");
            assert!(
                chain
                    .iter()
                    .all(|model| model.price.is_some() && model.provider.name == name)
            );
        }
    }
}

#[test]
fn what_is_missing_is_named_only_when_a_model_is_needed() {
    let check = |routes: Routes| routes.check("general", ModelClass::Standard).unwrap_err();
    assert_says(
        check(routes("", None, &[])),
        &["ANTHROPIC_API_KEY", "--model"],
    );
    assert_says(
        check(routes(ACME, None, &[])),
        &["ACME_KEY is not set", "acme/top-2"],
    );
    assert_says(
        check(routes("", Some("azure/mine"), &[])),
        &["AZURE_RESOURCE_NAME, AZURE_API_KEY are not set"],
    );
}

#[test]
fn an_unknown_price_is_not_zero_unless_the_provider_is_free() {
    let model = |id| routes("", Some(id), &[]).models[id].clone();
    let unknown = model("openrouter/maker/new");
    assert_eq!((unknown.name.as_str(), unknown.price), ("maker/new", None));
    assert_eq!((unknown.context, unknown.max_output), (64_000, 8_000));
    assert_eq!(model("ollama/qwen3:8b").price, Some(Price::default()));
    let refusal = load("", Some("antropic/x"), &[]).err().unwrap();
    assert_says(refusal, &["--model", "Did you mean `anthropic`?"]);

    let price = routes(ACME, None, &[]).models["acme/top-2"].price.unwrap();
    assert_eq!((price.cache_read, price.cache_write), (5.0, 5.0));
}

#[test]
fn an_unknown_model_takes_the_limits_of_the_one_before_it_and_says_so() {
    for (id, earlier) in [
        ("anthropic/claude-opus-6", Some("anthropic/claude-opus-5-6")),
        (
            "anthropic/claude-haiku-6-1",
            Some("anthropic/claude-haiku-5-5"),
        ),
        (
            "anthropic/claude-sonnet-4-5-20250929",
            Some("anthropic/claude-sonnet-4-5"),
        ),
        ("azure/gpt-6.3-terra", Some("azure/gpt-6.1-terra")),
        ("anthropic/claude-sonnet-4-20250514", None),
        ("openai/gpt-4o", None),
        ("azure/gpt-35-turbo", None),
        (
            "bedrock/us.anthropic.claude-opus-6",
            Some("bedrock/us.anthropic.claude-opus-5-5"),
        ),
        ("workers-ai/@cf/meta/llama-4", None),
    ] {
        let layers = operator(&format!("routing.top = '{id}'"));
        let models = layers.config().unwrap().routes.models;
        let limits = |id: &str| {
            (
                models[id].context,
                models[id].max_output,
                models[id].request.clone(),
            )
        };
        let cautious = (64_000, 8_000, Default::default());
        assert_eq!(limits(id), earlier.map_or(cautious, limits), "{id}");
        assert_eq!(models[id].price, None);
        let [warning] = &layers.warnings()[..] else {
            panic!("{id}")
        };
        assert_says(
            warning,
            &[id, earlier.unwrap_or("cautious"), "limits.run_tokens"],
        );
        assert!(!warning.contains("Did you mean"), "{warning}");
    }
    let slip = operator("routing.top = 'openai/gpt-6-astr'").warnings();
    assert_says(&slip[0], &["Did you mean `openai/gpt-6-astra`?"]);

    let priced = operator("[models.'openai/gpt-7-sol']\nprice = { input = 1, output = 2 }");
    let model = priced.config().unwrap().routes.models["openai/gpt-7-sol"].clone();
    assert_eq!(
        (model.context, model.price_for(300_000).unwrap().input),
        (272_000, 1.0)
    );
}

#[test]
fn a_long_prompt_has_the_price_of_its_tier() {
    let id = "cloudflare-anthropic/claude-haiku-5-5";
    let model = routes("", Some(id), &[]).models[id].clone();
    let output = |tokens| model.price_for(tokens).unwrap().output;
    assert_eq!([0, 100_000, 100_001].map(output), [0.5, 0.5, 2.5]);
}

#[test]
fn a_repository_may_set_an_effort_which_outlasts_the_model_flag() {
    let efforts = "routing.effort = { top = 'High', light = 'low' }";
    let with_model = |id| repository(&load("", Some(id), &[]).unwrap(), efforts).unwrap();
    let layers = with_model("openai/gpt-5.4");
    let effort = layers.config().unwrap().routes.effort;
    assert_eq!((effort.top, effort.standard), (Some(Effort::High), None));
    assert_eq!(layers.warnings(), [""; 0]);
    let warnings = with_model("anthropic/claude-haiku-4-5").warnings();
    assert_says(&warnings[0], &["`routing.effort.top` does not apply"]);
}

#[test]
fn a_preset_changes_key_by_key_and_passes_that_on() {
    let text = "routing.top = 'cloudflare-anthropic/claude-opus-5'\n\
                [models.'anthropic/claude-opus-5']\ncontext = 20000\nprice.input = 1\n\
                [models.'cloudflare-anthropic/claude-opus-4-8']\nfailback = ''";
    let variables = [
        ("CLOUDFLARE_ANTHROPIC_BASE_URL", "http://127.0.0.1:9/v1"),
        ("CLOUDFLARE_API_TOKEN", "token"),
        ("CF_ACCESS_CLIENT_ID", "id"),
    ];
    let chain = routes(text, None, &variables).chain("any", ModelClass::Light);
    let [first, last] = &chain[..] else {
        panic!("{chain:?}")
    };
    assert_eq!(last.id, "cloudflare-anthropic/claude-opus-4-8");
    let price = first.price.unwrap();
    assert_eq!((price.input, price.output), (1.0, 25.0));
    assert_eq!((first.context, first.max_output), (20_000, 10_000));
    assert_eq!(first.request["thinking"]["type"], "adaptive");
    assert!(first.provider.missing.is_empty());
    let expected = [
        "cf-aig-authorization: Bearer token",
        "cf-access-client-id: id",
    ];
    assert_eq!(headers(first), expected);
}

#[test]
fn addresses_come_from_variables() {
    let base = |text, id, name, value| {
        let routes = routes(text, Some(id), &[(name, value)]);
        routes.models[id].provider.base_url.clone()
    };
    let template = "providers.ollama.base_url = 'http://127.0.0.1:${PORT}/v1/'";
    for found in [
        base(
            "",
            "anthropic/x",
            "ANTHROPIC_BASE_URL",
            "http://127.0.0.1:9/",
        ),
        base(
            "",
            "anthropic/x",
            "ANTHROPIC_BASE_URL",
            "http://127.0.0.1:9/v1",
        ),
        base(template, "ollama/x", "OLLAMA_BASE_URL", "127.0.0.1:9"),
        base(template, "ollama/x", "PORT", "9"),
    ] {
        assert_eq!(found, "http://127.0.0.1:9/v1");
    }
}

#[test]
fn a_bad_variable_is_named_and_matters_only_to_its_provider() {
    for (name, value) in [
        ("OPENAI_API_KEY", "hunter\n22"),
        ("OPENAI_BASE_URL", "hunter"),
    ] {
        let config = |model| {
            load(
                "",
                Some(model),
                &[(name, value), ("ANTHROPIC_API_KEY", "k")],
            )
            .unwrap()
            .config()
        };
        let error = config("openai/x").unwrap_err().0;
        assert!(error.contains(name) && !error.contains("hunter"), "{error}");
        assert!(config("ollama/x").is_ok());
    }
}

#[test]
fn the_control_plane_reroutes_among_declared_models() {
    let base = routes(ACME, None, &[("ACME_KEY", "k")]);
    let document = br#"{"light": "acme/top-1", "top": null, "reviewers": {"Security": "acme/light-1"}, "later": 1,
        "failback": {"acme/top-2": null, "acme/top-1": "acme/light-1"}, "providers": {"acme": {"enabled": false}}}"#;
    let changed = base.with_document(document).unwrap();
    assert_eq!(
        chain(&changed, "any", ModelClass::Light),
        ["acme/top-1", "acme/light-1"]
    );
    assert_eq!(chain(&changed, "any", ModelClass::Top), ["acme/top-2"]);
    assert_eq!(
        chain(&changed, "security", ModelClass::Top),
        ["acme/light-1"]
    );
    assert!(!changed.can_call(&changed.models["acme/top-2"]));

    let pinned = routes(ACME, Some("acme/top-2"), &[])
        .with_document(document)
        .unwrap();
    assert_eq!(
        chain(&pinned, "security", ModelClass::Light),
        ["acme/top-2"]
    );
    assert!(pinned.disabled_providers.contains("acme"));

    for (json, cause) in [
        ("<html>", "not a JSON object"),
        ("[]", "not a JSON object"),
        (
            r#"{"providers": {"acme": {"enabled": "no"}}}"#,
            "`providers.acme.enabled`",
        ),
        (r#"{"top": "openai/gpt-5.4"}"#, "has not declared"),
        (
            r#"{"failback": {"acme/top-2": "acme/top-9"}}"#,
            "acme/top-9",
        ),
    ] {
        assert_says(base.with_document(json.as_bytes()).unwrap_err(), &[cause]);
    }
}

#[test]
fn secrets_are_all_that_we_hold_and_nothing_else() {
    let text = format!(
        "telemetry = {{ url = 'http://127.0.0.1/e?format=compact&token=in-query', token_env = 'SINK' }}\n\
         providers.ollama.header_env.x-auth = 'UNROUTED'\n{ACME}"
    );
    let variables = [
        ("ACME_KEY", "acme-key"),
        ("SINK", "sink-token"),
        ("UNROUTED", "Bearer unrouted"),
        ("OPENAI_API_KEY", "unused-key"),
        ("ANTHROPIC_API_KEY", "none"),
        ("GITLAB_TOKEN", "gitlab-token"),
        ("CI_REPOSITORY_URL", "http://ci:job-token@127.0.0.1/a.git"),
        ("https_proxy", "me:pass%21word@127.0.0.1:9"),
        ("OTEL_EXPORTER_OTLP_HEADERS", "a=b,x-key=otel-key"),
        ("DATABASE_URL", "postgres://me:postgres@127.0.0.1/test"),
    ];
    let config = load(&text, None, &variables).unwrap().config().unwrap();
    assert_eq!(
        secrets(&config, &env(&variables)).join(" "),
        "gitlab-token pass%21word sink-token unused-key job-token pass!word acme-key in-query otel-key unrouted"
    );
}
