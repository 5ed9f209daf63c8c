use serde_json::json;

use super::token;
use crate::sanitize::{Redactor, secrets_in};

#[test]
fn held_secrets_go_in_every_spelling() {
    let first = Redactor::new(["short".to_owned(), "a/b\"c-12345\n".to_owned()]);
    let both = first.with(["12345-overlap".to_owned()]);
    assert_eq!(
        both.redact(r#"short a/b"c-12345-overlap a/b\"c-12345 a%2Fb%22c-12345"#),
        "short [REDACTED] [REDACTED] [REDACTED]"
    );
    assert_eq!(first.redact("12345-overlap"), "12345-overlap");
    assert_eq!(format!("{both:?}"), "Redactor(2 secrets)");
}

#[test]
fn well_known_shapes_go() {
    for secret in [
        token("glpat-", 20),
        token("ghp_", 36),
        token("AKIA", 16),
        token("xoxb-1", 30),
        token("sk-ant-api03-", 40),
        token("sk-", 48),
        token("AIza", 35),
        [token("eyJ", 12), token("eyJ", 12), token("", 20)].join("."),
    ] {
        let text = format!("Use {secret}.");
        assert_eq!(Redactor::default().redact(&text), "Use [REDACTED].");
        assert_eq!(secrets_in(&text), [secret]);
    }
    assert_eq!(
        Redactor::default().redact("postgres://app:hunter2@db/x"),
        "postgres://app:[REDACTED]@db/x"
    );
}

#[test]
fn a_private_key_goes_whole_or_by_the_line() {
    let (line, kind) = (token("", 64), "RSA PRIVATE KEY");
    let diff = format!("+-----BEGIN {kind}-----\n+{line}\n+Ab==\n+-----END {kind}-----\nrest");
    assert_eq!(Redactor::default().redact(&diff), "+[REDACTED]\nrest");
    assert_eq!(secrets_in(&diff), [line]);
    let mention = format!("It starts with -----BEGIN {kind}----- as usual.");
    assert_eq!(Redactor::default().redact(&mention), mention);
}

#[test]
fn lookalikes_stay() {
    let text =
        "task-0123456789012345678901234567890123 glpat-short https://ci:${TOKEN}@host:80/a@b";
    assert_eq!(Redactor::default().redact(text), text);
}

#[test]
fn json_stays_json() {
    let redactor = Redactor::new(["nightjar-1".to_owned(), "12345678".to_owned()]);
    let line =
        json!({"a": "\nightjar-1", "b": format!("\n{}", token("AKIA", 16)), "c": 12_345_678});
    let expected = json!({"a": "\nightjar-1", "b": "\n[REDACTED]", "c": "[REDACTED]"});
    assert_eq!(
        redactor.redact(&format!("{line}\n{line}\n")),
        format!("{expected}\n{expected}\n")
    );
}

#[test]
fn assigned_literals_are_secrets() {
    for (code, secret) in [
        ("+DB_PASSWORD = \"tr0ub4dor&3\"", "tr0ub4dor&3"),
        ("const API_KEY: &str = \"9f8e7d6c5b\";", "9f8e7d6c5b"),
        (
            "{\"clientSecret\": \"horsebatterystaple\"}",
            "horsebatterystaple",
        ),
        ("config['token'] = 'abc-123-def'", "abc-123-def"),
        (
            "password = 'correct-horse-battery'",
            "correct-horse-battery",
        ),
        ("export SECRET_KEY_BASE=s3cr3t_value\r\n", "s3cr3t_value"),
        ("  password: hunter2hunter2 # old", "hunter2hunter2"),
    ] {
        assert_eq!(secrets_in(code), [secret], "{code}");
    }
}

#[test]
fn code_and_placeholders_are_not() {
    for code in [
        "password = request.form2.password",
        "token = sha256(value)",
        "token: Base64Token,",
        "password = os.environ[\"DB_PASSWORD\"]",
        "PASSWORD=${DB_PASSWORD_2}",
        "api_key = \"your-api-key-123\"",
        "ACCESS_TOKEN = \"access_token\"",
        "token = \"identifier\"",
        "tokenizer = \"cl100k_base\"",
        "token_url = \"https://a.test/oauth2\"",
        "password: \"Enter 8 characters\"",
        "url = postgres://postgres:postgres@db",
    ] {
        assert_eq!(secrets_in(code), [""; 0], "{code}");
    }
}

#[test]
fn types_and_expressions_stay_in_many_languages() {
    for code in [
        "export function seal(secret: Uint8Array, size: number) {",
        "interface Box {\n  secret: Uint8Array\n  token: Base64Url\n}",
        "  privateKey: Ed25519Seed | null",
        "    password: Argon2idHash",
        "    secret: Slip10Node",
        "fn open(secret: Aes256Gcm) -> Token::Utf8Text",
        "let token: Vec<u8> = Zeroizing2::new();",
        "fun login(password: Form2Entry) {",
        "val secret: Curve448Point = load()",
        "token := sha256Sum",
        "Config{Password: cfg.DB2.Pass, Token: &session2}",
        "this.password = typedTwice2;",
        "connect(password=entered2, API_KEY=settings.primary)",
        "token = newValue1",
        "second2go = read()\npassword = second2go",
        "import { Zx81Cipher } from 'x'\n  secret: Zx81Cipher",
        "'password' => $request->input2,",
        "password: @current2user",
        "secret = 0x5F3759DF",
        "if token == \"end_of_statement\" or token == next2token:",
        "password: *shared2login",
    ] {
        assert_eq!(secrets_in(code), [""; 0], "{code}");
    }
}

#[test]
fn what_only_stands_in_for_a_secret_stays() {
    for value in [
        "X-Auth-Token-V2",
        "oauth2_token",
        "DB2_PASSWORD",
        "example-value-123",
        "REPLACE_WITH_KEY_1",
        "user_{id}_2024",
        "$(cat-token2)",
        "$DEPLOY_PASS_2",
        "^[a-z0-9]{32}$",
        "/run/secrets/db1",
        "vault:kv/app2#password",
    ] {
        assert_eq!(
            secrets_in(&format!("token = \"{value}\"")),
            [""; 0],
            "{value}"
        );
    }
}

#[test]
fn real_secrets_go_wherever_they_are_assigned() {
    for secret in [
        "Zq8vN3xT7bL0wR5",
        "9f86d081884c7d65",
        "Winter2024",
        "hunter2hunter2",
    ] {
        for code in [
            "password: SECRET",
            "password = SECRET",
            "db: {password: SECRET, port: 1}",
            "      - DB_PASSWORD=SECRET",
            "\"Server=db;Password=SECRET;Pooling=true\"",
            "const secret: Base64String = \"SECRET\";",
            "var apiKey string = \"SECRET\"",
            "login(password=\"SECRET\", retry=True)",
            "if (password === 'SECRET') {",
            "'secret' => 'SECRET',",
        ] {
            let code = code.replace("SECRET", secret);
            assert_eq!(secrets_in(&code), [secret], "{code}");
        }
    }
    for (code, secret) in [
        ("DB_PASSWORD=open<sesame7", "open<sesame7"),
        ("token: ab.Zq8vN3_xT7bL0wR5", "ab.Zq8vN3_xT7bL0wR5"),
        ("secret = \"/Zq8vN3xT7bL0+wR5=\"", "/Zq8vN3xT7bL0+wR5="),
        ("password = '$uper5afe!now'", "$uper5afe!now"),
    ] {
        assert_eq!(secrets_in(code), [secret], "{code}");
    }
}
