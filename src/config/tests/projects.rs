use super::*;

const FLEET: &str = r#"
locked = ["review.break_glass"]
review = { mode = "advisory", max_comments = 3, sensitive = ["auth/**"] }
limits.run_usd = 2

[[projects]]
paths = ["Shop/**", "!shop/sandbox"]
review = { mode = "blocking", break_glass = "maintainer", reviewer_sources = ["shop"] }
limits.run_usd = 8

[[projects]]
paths = ["shop/billing"]
review = { break_glass = "nobody", sensitive = ["tax/**"] }
"#;

#[test]
fn later_sections_win_key_by_key() {
    let layers = operator(FLEET);
    let review = |project| layers.for_project(project).config().unwrap().review;
    for other in ["tools/shop/web", "shopping/web", "shop/sandbox"] {
        assert_eq!(review(other).mode, Mode::Advisory, "{other}");
    }
    assert_eq!(
        review("shop/a/Web").break_glass,
        BreakGlassPolicy::Maintainer
    );
    let billing = review("SHOP/billing");
    assert_eq!(billing.break_glass, BreakGlassPolicy::Nobody);
    assert_eq!((billing.mode, billing.max_comments), (Mode::Blocking, 3));
    assert_eq!(billing.sensitive, ["tax/**"]);
    assert_eq!(billing.reviewer_sources, ["shop"]);
}

#[test]
fn a_repository_is_held_to_its_section() {
    let layers = operator(FLEET).for_project("shop/billing");
    let text = "review.break_glass = 'developer'\nlimits.run_usd = 5";
    let layers = repository(&layers, text).unwrap();
    let config = layers.config().unwrap();
    assert_eq!(config.review.break_glass, BreakGlassPolicy::Nobody);
    assert_eq!(config.limits.run_usd, 5.0);
    assert_says(layers.warnings().concat(), &["break_glass", "locked"]);
}

#[test]
fn each_value_names_its_section() {
    let origins = operator(FLEET).for_project("shop/billing").origins();
    let origin = |key| &origins.iter().find(|each| each.key == key).unwrap().origin;
    assert_eq!(origin("review.max_comments"), "operator.toml");
    assert_eq!(
        origin("review.mode"),
        "operator.toml, [[projects]] 1 (Shop/**, !shop/sandbox)"
    );
    assert_eq!(
        origin("review.break_glass"),
        "operator.toml, [[projects]] 2 (shop/billing)"
    );
}

#[test]
fn a_section_may_route_to_a_provider_that_other_projects_may_not_use() {
    let text = format!("{ACME}[[projects]]\npaths = ['lab']\nrouting.top = 'openai/gpt-6-astra'");
    let layers = operator(&text);
    let routes = |project| layers.for_project(project).config().unwrap().routes;
    assert_eq!(
        chain(&routes("lab/x"), "coordinator", ModelClass::Top)[0],
        "openai/gpt-6-astra"
    );
    assert!(!routes("shop/x").models.contains_key("openai/gpt-6-astra"));
}

#[test]
fn the_review_settings_hold_when_a_key_is_unusable() {
    let text = format!("review.break_glass = 'nobody'\n{ACME}");
    let layers = load(&text, None, &[("ACME_KEY", "two\nlines")]).unwrap();
    assert!(layers.config().is_err());
    let policy = layers.review_settings().break_glass;
    assert_eq!(policy, BreakGlassPolicy::Nobody);
}

#[test]
fn a_password_in_any_section_is_a_secret() {
    let text = "[[projects]]\npaths = ['a']\nreview.reviewer_sources = ['http://me:hunter22@127.0.0.1/a.md']";
    let config = operator(text).config().unwrap();
    assert_eq!(secrets(&config, &env(&[])), ["hunter22"]);
}
