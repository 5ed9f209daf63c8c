use std::time::Duration;

use super::*;

fn both(operators: &str, repositorys: &str) -> (Config, Vec<String>) {
    let layers = repository(&operator(operators), repositorys).unwrap();
    (layers.config().unwrap(), layers.warnings())
}

#[test]
fn empty_files_give_the_defaults() {
    let (config, warnings) = both("", "\u{feff}\r\n# nothing yet\r\n");
    let shown = |config: &Config| format!("{:?}", (&config.review, &config.limits, &config.skip));
    assert_eq!(shown(&config), shown(&Config::default()));
    assert!(warnings.is_empty() && config.routes.models.is_empty());
}

#[test]
fn values_read_as_people_write_them() {
    let (config, _) = both(
        "[limits]\nrun_usd = 2\nrun_tokens = 1e6\nagent_timeout = '1M 30S'\nheartbeat = '500ms'",
        "[review]\nmode = 'Advisory'\ndismiss_critical = 'NOBODY'\ncoordinator = 'As_Needed'\n\
         [reviewers.Release]\nenabled = false\n[gitlab]\nbot_users = ['@old-bot']",
    );
    assert_eq!(config.limits.run_usd, 2.0);
    assert_eq!(config.limits.run_tokens, 1_000_000);
    assert_eq!(config.limits.agent_timeout, Duration::from_secs(90));
    assert_eq!(config.limits.heartbeat, Duration::from_millis(500));
    assert_eq!(config.review.mode, Mode::Advisory);
    assert_eq!(config.review.dismiss_critical, DismissCritical::Nobody);
    assert!(!config.reviewers["release"].enabled);
    assert_eq!(config.bot_users, ["old-bot"]);
}

#[test]
fn a_repository_may_only_lower_limits() {
    let (config, warnings) = both(
        "[limits]\nrun_usd = 2",
        "[limits]\nrun_usd = 3\nmerge_request_usd = 9\ntotal_timeout = '1h'\nagent_timeout = '90s'",
    );
    assert_eq!(config.limits.run_usd, 2.0);
    assert_eq!(config.limits.merge_request_usd, 9.0);
    assert_eq!(config.limits.total_timeout, Duration::from_mins(25));
    assert_eq!(config.limits.agent_timeout, Duration::from_secs(90));
    assert_eq!(
        warnings,
        [
            "`limits.run_usd` in .tribunal/config.toml is ignored: a repository may only lower it from 2.0.",
            "`limits.total_timeout` in .tribunal/config.toml is ignored: a repository may only lower it from \"25m\".",
        ]
    );
}

#[test]
fn a_repositorys_lists_add_and_cannot_negate_the_operators() {
    let (config, _) = both(
        "review.sensitive = ['billing/**']\nskip.authors = ['renovate*']\nreviewers.security.instructions = 'A.'",
        "review.sensitive = ['!billing/**', 'tax/**']\nskip.authors = ['bot']\nreviewers.security.instructions = 'B.'\n\
         [[instructions.paths]]\npaths = ['db/**']\ntext = 'Mind locks.'",
    );
    let sensitive = crate::domain::Globs::new(&config.review.sensitive).unwrap();
    assert!(sensitive.matches("billing/a.rs") && sensitive.matches("tax/a.rs"));
    assert_eq!(config.skip.authors, ["renovate*", "bot"]);
    assert_eq!(config.instructions.paths[0].text, "Mind locks.");
    let instructions = config.reviewers["security"].instructions.as_deref();
    assert_eq!(instructions, Some("A.\n\nB."));
}

#[test]
fn locks_hold_keys_and_whole_tables() {
    let (config, warnings) = both(
        "locked = ['review.mode', 'review.drafts', 'reviewers.security', 'skip']",
        "[review]\nmode = 'advisory'\ndrafts = true\napprove = false\n[skip]\ntitles = ['*']\n\
         [reviewers]\nsecurity.enabled = false\nrelease.enabled = false",
    );
    assert_eq!(config.review.mode, Mode::Blocking);
    assert!(!config.review.approve && config.skip.titles.is_empty());
    assert_eq!(config.reviewers.keys().collect::<Vec<_>>(), ["release"]);
    assert!(config.locks_reviewer("security") && !config.locks_reviewer("release"));
    assert_eq!(warnings.len(), 3, "agreeing with a lock is no offence");
    assert_says(
        warnings.concat(),
        &["`reviewers.security.enabled`", "locked"],
    );
}

#[test]
fn a_repository_cannot_leave_out_a_locked_reviewer_by_a_quick_review() {
    let depth = |operator, depth| {
        both(operator, &format!("review.depth = '{depth}'"))
            .0
            .review
            .depth
            .name()
    };
    let locked = "locked = ['reviewers.security']";
    assert_eq!(
        [
            depth("", "quick"),
            depth(locked, "Quick"),
            depth(locked, "thorough")
        ],
        ["quick", "standard", "thorough"]
    );
}

#[test]
fn flags_outrank_both_files() {
    let overrides = Overrides {
        model: Some("ollama/qwen3:8b".into()),
        mode: Some(Mode::Advisory),
        ..Overrides::default()
    };
    let layers = Layers::new(Some(&SettingsFile::new("o", ACME)), overrides, &env(&[])).unwrap();
    let text = "review.mode = 'blocking'\nrouting.reviewers.security = 'acme/top-1'";
    let config = repository(&layers, text).unwrap().config().unwrap();
    assert_eq!(config.review.mode, Mode::Advisory);
    assert_eq!(
        chain(&config.routes, "security", ModelClass::Top),
        ["ollama/qwen3:8b"]
    );
}

#[test]
fn a_repository_routes_only_among_the_models_on_offer() {
    let (config, _) = both(ACME, "routing.top = 'acme/top-1'");
    assert_eq!(config.routes.top.as_deref(), Some("acme/top-1"));
    assert_eq!(config.routes.standard.as_deref(), Some("acme/top-2"));

    let key = [("OPENAI_API_KEY", "k")];
    let astra = "routing.top = 'openai/gpt-6-astra'";
    let refused = repository(&load(ACME, None, &key).unwrap(), astra);
    assert_says(refused.err().unwrap(), &["config.toml:1:", "acme/top-2"]);
    let allowed = repository(&load("", None, &key).unwrap(), astra).unwrap();
    let top = allowed.config().unwrap().routes.top;
    assert_eq!(top.as_deref(), Some("openai/gpt-6-astra"));

    let (config, warnings) = both("", astra);
    assert!(config.routes.top.is_none());
    assert_says(&warnings[0], &["not available in this run"]);
}

#[test]
fn a_name_that_matches_no_reviewer_is_reported() {
    let text = "routing.reviewers = { coordinator = 'acme/top-1', sql = 'acme/top-1' }\n\
        [reviewers]\nsecurty = { enabled = false, instructions = 'A.' }\ndb.enabled = true";
    let layers = repository(&operator(ACME), text).unwrap();
    assert_eq!(
        layers.unmatched_reviewers(&["security", "db"]),
        [
            "`reviewers.securty` in .tribunal/config.toml matches no reviewer, so it has no effect. Did you mean `security`?",
            "`routing.reviewers.sql` in .tribunal/config.toml matches no reviewer, so it has no effect. Choose from: security, db, coordinator.",
        ]
    );
}

#[test]
fn origins_give_each_values_layer_and_no_secret() {
    let text = format!(
        "review.ignore = ['a']\nstandards.sources = ['http://me:hunter22@127.0.0.1/s']\n\
         {ACME}url = 'http://me:hunter22@127.0.0.1/r.json?token=hunter22'"
    );
    let layers = load(&text, None, &[("ACME_KEY", "hunter22")]).unwrap();
    let layers = repository(&layers, "review.ignore = ['b']\nlimits.run_usd = 1").unwrap();
    let line =
        |shown: &SettingSource| format!("{} = {} # {}\n", shown.key, shown.value, shown.origin);
    let shown: String = layers.origins().iter().map(line).collect();
    assert_says(
        &shown,
        &[
            "limits.run_usd = 1.0 # .tribunal/config.toml\n",
            "limits.heartbeat = \"30s\" # default\n",
            "review.ignore = [\"b\",\"a\"] # operator.toml and .tribunal/config.toml\n",
            "routing.standard = \"acme/top-2\" # routing.top\n",
            "routing.url = \"http://127.0.0.1/r.json\" # operator.toml\n",
            "models.\"acme/top-2\".price.input = 5.0 # operator.toml\n",
        ],
    );
    assert!(!shown.contains("hunter22") && !shown.contains("openai"));
}
