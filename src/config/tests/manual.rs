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
    let [operators, repositorys] = examples(MANUAL)[..] else {
        panic!("the manual has one example for each file")
    };
    let layers = repository(&operator(operators), repositorys).unwrap();
    assert_eq!(layers.warnings(), [""; 0]);
    assert_eq!(layers.config().unwrap().limits.run_usd, 2.0);

    let providers = examples(include_str!("../../../docs/providers.md"));
    assert!(!providers.is_empty());
    for example in providers {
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

#[test]
fn the_manual_has_every_key_with_its_default() {
    let names = keys::FILE.dotted_keys();
    let is_table = |name: &str| {
        names
            .iter()
            .any(|other| other.starts_with(&format!("{name}.")))
    };
    for name in names.iter().filter(|name| !is_table(name)) {
        assert_says(MANUAL, &[&format!("| `{name}")]);
    }
    for shown in operator("").origins() {
        assert_says(
            MANUAL,
            &[&format!("| `{}` | `{}` |", shown.key, shown.value)],
        );
    }
}

#[test]
fn the_committed_schema_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/docs/config.schema.json");
    let current = format!("{:#}\n", schema());
    if std::env::var_os("UPDATE_SCHEMA").is_some() {
        std::fs::write(path, &current).unwrap();
    }
    let is_current = std::fs::read_to_string(path).unwrap() == current;
    assert!(is_current, "run: UPDATE_SCHEMA=1 cargo test --lib schema");
}
