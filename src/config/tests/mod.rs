//! Configuration as its users meet it: text in, settings or a message out.

mod clouds;
mod errors;
mod files;
mod layering;
mod manual;
mod projects;
mod providers;

use super::*;
use crate::domain::ModelClass;

const ACME: &str = r#"
[providers.acme]
protocol = "anthropic"
base_url = "http://127.0.0.1:9/v1/"
api_key_env = "ACME_KEY"

[models."acme/top-2"]
context = 200000
max_output = 16000
price = { input = 5, output = 25.0 }
failback = "acme/top-1"

[models."acme/top-1"]
[models."acme/light-1"]

[routing]
top = "acme/top-2"
light = "acme/light-1"
"#;

fn env(pairs: &[(&str, &str)]) -> Environment {
    pairs.iter().copied().collect()
}

fn load(operator: &str, model: Option<&str>, pairs: &[(&str, &str)]) -> Result<Layers, String> {
    let overrides = Overrides {
        model: model.map(str::to_owned),
        ..Overrides::default()
    };
    let file = SettingsFile::new("operator.toml", operator);
    Layers::new(Some(&file), overrides, &env(pairs)).map_err(|error| error.0)
}

fn operator(text: &str) -> Layers {
    load(text, None, &[]).unwrap()
}

fn repository(layers: &Layers, text: &str) -> Result<Layers, String> {
    let file = SettingsFile::new(".tribunal/config.toml", text);
    layers.with_repository(&file).map_err(|error| error.0)
}

fn routes(operator: &str, model: Option<&str>, pairs: &[(&str, &str)]) -> Routes {
    let layers = load(operator, model, pairs).unwrap();
    layers.config().unwrap().routes
}

fn chain(routes: &Routes, agent: &str, class: ModelClass) -> Vec<String> {
    let models = routes.chain(agent, class);
    models.iter().map(|model| model.id.clone()).collect()
}

#[track_caller]
fn assert_says(message: impl ToString, parts: &[&str]) {
    let message = message.to_string();
    for part in parts {
        assert!(message.contains(part), "no {part:?} in:\n{message}");
    }
}
