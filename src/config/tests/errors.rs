use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn refusal(text: &str) -> String {
    load(text, None, &[]).err().expect(text)
}

#[test]
fn a_misspelt_key_shows_its_line_and_the_right_key() {
    insta::assert_snapshot!(refusal("\u{feff}[review]\r\nignor = []\r\n"), @"
    Unknown key `ignor`. Did you mean `ignore`?
     --> operator.toml:2:1
      |
    2 | ignor = []
      | ^^^^^
    ");
}

#[test]
fn each_fault_names_its_line_and_its_cure() {
    #[rustfmt::skip]
    let cases = [
        ("[review\n", 1, "not valid TOML"),
        ("[review]\nmode = 'a'\nmode = 'b'", 3, "duplicate key"),
        ("mode = 'advisory'", 1, "under `[review]`"),
        ("[Review]", 1, "Did you mean `review`?"),
        ("[review]\nmode = 'advisery'", 2, "Did you mean `advisory`?"),
        ("[review]\ndrafts = 'no'", 2, "true or false"),
        ("[review]\nignore = 'docs'", 2, "square brackets"),
        ("[review]\nignore = [\n'a',\n'b[',\n]", 4, "path pattern"),
        ("[review]\nmax_comments = 1.5", 2, "whole number"),
        ("[limits]\nrun_usd = -1", 2, "a number from 0"),
        ("[limits]\nrun_usd = nan", 2, "a number from 0"),
        ("[limits]\nrun_usd = inf", 2, "a number from 0"),
        ("[limits]\nconcurrency = 0", 2, "from 1 to 256"),
        ("[limits]\nrun_tokens = 99999999999999999999", 2, "whole number"),
        ("[limits]\nheartbeat = '0s'", 2, "duration"),
        ("[limits]\nagent_timeout = 300", 2, "\"90s\""),
        ("[limits]\ntotal_timeout = '900years'", 2, "24h"),
        ("[telemetry]\nurl = 'example.com'", 2, "https://"),
        ("locked = ['review.mod']", 1, "Did you mean `review.mode`?"),
        ("locked = ['reviewers.*']", 1, "not a key or a table"),
        ("[reviewers.coordinator]\nenabled = false", 2, "cannot be switched off"),
        ("[reviewers.Db]\n[reviewers.db]", 2, "given twice"),
        ("[[instructions.paths]]\npaths = ['a']", 1, "`text` is missing"),
        ("\n[providers.mine]\nbase_url = 'http://127.0.0.1:9'", 2, "needs a `protocol`"),
        ("[providers.mine]\nprotocol = 'anthropic'", 1, "needs a `base_url`"),
        ("[providers.openai]\nmodels_from = 'azure'", 2, "cycle"),
        ("[providers.openai]\nheader_env = { 'a b' = 'X' }", 2, "HTTP header"),
        ("[models.'olama/x']", 1, "Did you mean `ollama`?"),
        ("[models.'ollama/x']\nprice = { input = 1 }", 2, "both `input` and `output`"),
        ("[models.'ollama/x']\ncontext = 9\nmax_output = 10", 3, "must not exceed"),
        ("[models.'ollama/x']\nfailback = 'olama/y'", 2, "Unknown provider `olama`"),
        ("[models.'ollama/x']\nprice.tiers = [{ input = 1, output = 2 }]", 2, "`above` is missing"),
        ("[routing]\ntop = 'claude-opus-5'", 2, "such as `anthropic/claude-opus-5`"),
        ("[projects]\npaths = ['a']", 1, "double brackets"),
        ("\n[[projects]]\nreview.mode = 'blocking'", 2, "`paths` is missing"),
        ("[[projects]]\npaths = ['a']\nmode = 'blocking'", 3, "Did you mean `review.mode`?"),
        ("[[projects]]\npaths = ['a']\nproviders = {}", 3, "Choose from: paths, review,"),
        ("[[projects]]\npaths = ['a']\nreview.mode = 'blokking'", 3, "Did you mean `blocking`?"),
        ("[[projects]]\npaths = ['a']\nrouting.top = 'opnai/gpt-6'", 3, "Unknown provider"),
        ("[[projects]]\npaths = ['a']\nreviewers.coordinator.enabled = false", 3, "cannot be switched off"),
    ];
    for (text, line, cure) in cases {
        assert_says(refusal(text), &[&format!("operator.toml:{line}:"), cure]);
    }
}

#[test]
fn a_repository_may_not_set_the_operators_keys() {
    let layers = operator(ACME);
    for (text, key) in [
        ("[providers.mine]\nnonsense = 1", "providers"),
        ("[models.'acme/top-2']", "models"),
        ("routing.url = 'http://127.0.0.1:9'", "routing.url"),
        ("[telemetry]", "telemetry"),
        ("standards.sources = ['/etc']", "standards"),
        ("instructions = { url = 'notes.md' }", "instructions.url"),
        ("[backstage]", "backstage"),
        ("[central]", "central"),
        ("locked = []", "locked"),
        ("[[projects]]\npaths = ['**']", "projects"),
        ("review.reviewer_sources = ['a']", "review.reviewer_sources"),
    ] {
        let expected = format!("Only the operator may set `{key}`");
        let error = repository(&layers, text).err().expect(text);
        assert_says(error, &[&expected, ".tribunal/config.toml:1:"]);
    }
}

#[test]
fn an_error_repeats_no_secret_and_no_control_character() {
    for text in [
        "[providers.openai]\napi_key = 'sk-hunter22'",
        "[providers.openai]\napi_key_env = 'sk-hunter22'",
        "[providers.openai]\nbase_url = 'http://127.0.0.1/?k=hunter22'",
        "[providers.openai]\nheader_env = { cf-access-client-secret = 'a-hunter22' }",
        "[providers.openai]\nheader_env = { x-pass = 'a-hunter22' }",
        "[telemetry]\nuri = 'http://me:hunter22@127.0.0.1/'",
        "\"\\u001b[2J\" = 1",
        "a = \u{1b}[2J",
    ] {
        let error = refusal(text);
        assert!(
            !error.contains("hunter22") && !error.contains('\u{1b}'),
            "{error}"
        );
    }
    let file = SettingsFile::new("http://me:hunter22@127.0.0.1/c.toml?token=hunter22", "x");
    let error = Layers::new(Some(&file), Overrides::default(), &env(&[]));
    assert_says(error.err().unwrap(), &["--> http://127.0.0.1/c.toml:1"]);
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 300,
        rng_seed: RngSeed::Fixed(7),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_damaged_file_is_read_or_refused_at_a_line_that_it_has(
        at in any::<prop::sample::Index>(),
        cut in 0..30usize,
        noise in "[\\[\\]{}\"'=,.:@?#+\\\\\n\r\t é€0a\u{0}\u{feff}-]{0,5}",
    ) {
        let damaged = |text: &str| {
            let at = at.index(text.len());
            let rest = &text[text.len().min(at + cut)..];
            SettingsFile::new("file", format!("{}{noise}{rest}", &text[..at]))
        };
        let _ = load(&damaged(ACME).text, None, &[]).map(|layers| (layers.config(), layers.origins()));
        let samples = [files::STANDARD, files::MEMORY_1, files::REVIEWER].map(damaged);
        let errors = [
            parse_standard(&samples[0]).err(),
            parse_memory(&samples[1]).err(),
            parse_reviewer("db", &samples[2]).err(),
        ];
        for (sample, error) in samples.iter().zip(errors) {
            let line = error.and_then(|error| error.line).unwrap_or(1) as usize;
            prop_assert!((1..=sample.cleaned().text.lines().count()).contains(&line));
        }
    }
}
