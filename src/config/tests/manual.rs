use serde_json::Value;

use super::*;

const MANUAL: &str = include_str!("../../../docs/configuration.md");

fn examples(page: &str) -> Vec<&str> {
    let blocks = page.split("```toml\n").skip(1);
    blocks
        .filter_map(|block| block.split("```").next())
        .collect()
}

#[test]
fn the_examples_load() {
    let [operators, repositorys, sections] = examples(MANUAL)[..] else {
        panic!("the manual has one example for each file, and one of sections")
    };
    let billing = operator(sections).for_project("shop/billing");
    assert_eq!(billing.review_settings().mode, Mode::Blocking);
    let layers = repository(&operator(operators), repositorys).unwrap();
    assert_eq!(layers.warnings(), [""; 0]);
    assert_eq!(layers.config().unwrap().limits.run_usd, 2.0);

    for example in examples(include_str!("../../../docs/rollout.md")) {
        operator(example).config().unwrap();
    }
    let providers = examples(include_str!("../../../docs/providers.md"));
    let clouds = examples(include_str!("../../../docs/clouds.md"));
    assert!(!providers.is_empty() && !clouds.is_empty());
    for example in providers.into_iter().chain(clouds) {
        operator(example).config().unwrap();
    }
}

#[test]
fn the_original_lineup_loads_with_its_three_variables() {
    let text = include_str!("../../../docs/examples/original-lineup.toml");
    let variables = [
        "CLOUDFLARE_ACCOUNT_ID",
        "CLOUDFLARE_GATEWAY_ID",
        "CLOUDFLARE_API_TOKEN",
    ];
    let routes = routes(text, None, &variables.map(|name| (name, "x")));
    assert_eq!(
        chain(&routes, "coordinator", ModelClass::Top),
        [
            "cloudflare-anthropic/claude-opus-4-7",
            "cloudflare-anthropic/claude-opus-4-6"
        ]
    );
    for class in [ModelClass::Top, ModelClass::Standard, ModelClass::Light] {
        routes.check("any", class).unwrap();
    }
}

/// One row for each key below `path`. A table whose keys the user names appears as `NAME`.
fn key_rows(path: &[&str]) -> String {
    let (key, right) = file::declaration(path).unwrap();
    let below = |name| key_rows(&[path, &[name]].concat());
    if key.get("properties").is_some() {
        return validate::fields(key).map(|(name, _)| below(name)).collect();
    }
    if key["additionalProperties"].get("properties").is_some() {
        return below(if path == ["models"] {
            r#""PROVIDER/NAME""#
        } else {
            "NAME"
        });
    }
    let code = |value: &Value| format!("`{value}`");
    let default = key.get("default").map(code).unwrap_or_default();
    let choices = key["enum"].as_array().map(|choices| {
        let choices: Vec<String> = choices.iter().map(code).collect();
        format!(" One of {}.", choices.join(", "))
    });
    let name = path.join(".") + if key["type"] == "object" { ".NAME" } else { "" };
    let right = format!("{right:?}").to_lowercase();
    let (meaning, choices) = (description(key, &name), choices.unwrap_or_default());
    format!("| `{name}` | {default} | {right} | {meaning}{choices} |\n")
}

fn description(key: &Value, name: &str) -> String {
    let text = key["description"].as_str();
    text.unwrap_or_else(|| panic!("give `{name}` a doc comment"))
        .replace('\n', " ")
}

fn key_tables() -> String {
    let table = |(name, key): (&str, &Value)| {
        let about = match key["type"] == "object" {
            true => description(key, name) + "\n\n",
            false => String::new(),
        };
        let head = "| Key | Default | Repository | Meaning |\n|---|---|---|---|\n";
        format!("\n### `{name}`\n\n{about}{head}{}", key_rows(&[name]))
    };
    validate::fields(&file::SCHEMA).map(table).collect()
}

#[test]
fn the_committed_schema_and_key_tables_are_current() {
    let start = "<!-- Generated from src/config by: UPDATE_SCHEMA=1 cargo test --lib schema -->\n";
    let end = "\n<!-- End of the generated part. -->";
    let (before, rest) = MANUAL.split_once(start).unwrap();
    let (_, after) = rest.split_once(end).unwrap();
    let manual = [before, start, &key_tables(), end, after].concat();
    for (name, current) in [
        ("config.schema.json", format!("{:#}\n", schema())),
        ("configuration.md", manual),
    ] {
        let path = format!("{}/docs/{name}", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("UPDATE_SCHEMA").is_some() {
            std::fs::write(&path, &current).unwrap();
        }
        let is_current = std::fs::read_to_string(path).unwrap() == current;
        assert!(is_current, "run: UPDATE_SCHEMA=1 cargo test --lib schema");
    }
}
