//! Recognises secrets that nobody told us about: by their shape, or by the name they are given.

use std::borrow::Cow;
use std::cell::LazyCell;
use std::collections::{BTreeSet, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::{Captures, Regex};

use super::pattern;

/// Anything shorter is too likely to be an ordinary word.
pub(super) const MIN_SECRET_CHARS: usize = 8;

static SHAPE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
          gl(?:pat|oas|dt|rt|rtr|cbt|ptt|ft|imt|agent|soat|ffct|wt)-
            [[:word:]-]{20,} (?: \.[[:alnum:]]{2}\.[[:alnum:]]{9,} )?           # GitLab
        | GR1348941 [[:word:]-]{20,}
        | gh[pousr]_ [[:alnum:]]{30,} | github_pat_ [[:word:]]{30,}             # GitHub
        | (?-u:\b) (?:AKIA|ASIA|ABIA|ACCA) [A-Z0-9]{16} (?-u:\b)                # AWS
        | (?:xox[abeprs]|xapp)- [0-9] [[:alnum:]-]{10,}                         # Slack
        | hooks\.slack\.com/services/ T[[:alnum:]/]{20,}
        | (?-u:\b) sk-(?:ant|proj|or|svcacct|admin)- [[:word:]-]{20,}           # model providers
        | (?-u:\b) sk- [[:alnum:]]{32,}
        | AIza [[:word:]-]{35,} | (?:ya29\.|GOCSPX-) [[:word:]-]{20,}           # Google
        | [sr]k_live_ [[:alnum:]]{16,} | npm_ [[:alnum:]]{36,}                  # Stripe, npm
        | eyJ [[:word:]-]{8,} \.eyJ [[:word:]-]{8,} \. [[:word:]-]{8,}          # JWT
        | -----BEGIN [A-Z\x20]* PRIVATE\x20KEY (?:\x20BLOCK)? -----
            # Between a key's lines there may be quotes, diff signs and line numbers.
            (?: (?: [^A-Za-z] | \\[nr] )*
                (?: (?:Proc-Type|DEK-Info):[^\n\\"]* | [[:alnum:]+/=]{16,} ) )+
            (?: [^-]{0,40} -+ END [A-Z\x20]* PRIVATE\x20KEY (?:\x20BLOCK)? ----- )?
        | :// [^\s/:@"\\]* : (?<password> [^\s/@"\\?\#]+ ) @"#,
    )
});

static ASSIGNMENT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"(?x)
        (?<name> (?i-u: pass(?:word|wd|phrase) | _pass | pwd | secret | token
                      | (?:api|access|private|signing|encryption|auth) [_-]? key ) )
        (?i-u: [_-]? (?: key | base | value | prod | production | live | staging | dev | [0-9] ) )*
        ["']? \]?
        (?: :\x20* &? (?:'static\x20)? [[:alpha:]] [[:word:].<>\[\]?]* \x20 | \x20string )?   # a type
        (?<operator> [\x20\t]* (?: [=!]==? | := | => | = | : ) [\x20\t]* )
        (?: [bru@]? (?: "(?<double>[^"\s]+)" | '(?<single>[^'\s]+)' )
          | (?<bare> [^\s"'`,;]+ ) )"#,
    )
});

/// Names of types, encodings and algorithms whose digits are no sign of a secret.
static TECHNICAL_TERM: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u)
          (?i: (?: u?int | float | bytes? | word | char | utf | hash | digest ) [_-]? (?:8|16|32|64|128|256|512)
             | (?: sha3? | aes | hmac | blake2?[bs]? | keccak ) [_-]? (?:128|224|256|384|512)
             | base [_-]? (?:16|32|58|62|64|85) | (?:ed|x|curve)25519 | secp[0-9]{3}[kr]1 | rsa[_-]?[0-9]{4}
             | x509 | pkcs[0-9]{1,2} | pbkdf2 | argon2 | chacha20 | poly1305 | oauth[12] | auth0 | saml2 | fido2
             | sha1 | bip(?:32|39|44) | erc[0-9]{2,4} | varchar2 | uuid[147] | ipv[46] | web3 | i18n )
        | (?: \b | _ ) (?i: [hre]s(?:256|384|512) | [iuf](?:8|16|32|64|128) | md5 | k8s | s3 | ec2 | v[0-9] ) (?: \b | _ )
        | [a-z]{3} V[0-9] \b",
    )
});

/// A name in camel case that ends as the names of types and variables do: `Slip10Node`, `newValue1`.
static CAMEL_CASE_NAME: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x) ^ [[:alpha:]] [[:alnum:]]+
        (?: Array | Buffer | Bytes | Client | Config | Credentials? | Data | Digest | Field | Hash | Header | Id | Info | Input
          | Node | Pair | Provider | Ref | Request | Response | Result | Signer | Str | String | Text | Type | Value ) [0-9]? $",
    )
});

/// A name that the code declares, imports, assigns to or calls.
static NAME_IN_USE: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"(?x-u)
          \b (?: class | struct | enum | interface | type | import | new | const | let | var | val ) [\x20{]+ (\w+)
        | \b (\w+) (?: \( | \.\w+\( | \x20:?=\x20 )",
    )
});

/// `{name}`, `$(command)`, `%(name)s`, or a whole `$variable`.
static INTERPOLATION: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{[[:alpha:]_][[:word:].]*\}|[$%\\]\(|^\$[[:word:]:./>$-]*$"));

/// A word, or a number.
static PIECE: LazyLock<Regex> = LazyLock::new(|| pattern("[A-Z]?[a-z]+|[A-Z]+|[0-9]+"));

/// Where the text has something shaped like a well-known credential.
pub(super) fn shapes(text: &str) -> impl Iterator<Item = Range<usize>> {
    SHAPE
        .captures_iter(text)
        .filter_map(|found| match found.name("password") {
            Some(password) if is_placeholder(password.as_str()) => None,
            Some(password) => Some(password.range()),
            None => found.get(0).map(|whole| whole.range()),
        })
}

/// The secret values in a piece of code, sorted and distinct, for [`super::Redactor::with`].
pub fn secrets_in(code: &str) -> Vec<String> {
    let mut found = BTreeSet::new();
    for shape in shapes(code).map(|range| &code[range]) {
        if shape.starts_with("-----") {
            // A key is quoted by the line.
            let runs = shape.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
            let runs = runs.map(|run| run.trim_start_matches('+'));
            found.extend(runs.filter(|run| run.len() >= 16));
        } else if !is_word(shape) {
            // `postgres:postgres@` must not blank out every mention of the database.
            found.insert(shape);
        }
    }
    let names_in_use = LazyCell::new(|| {
        let uses = NAME_IN_USE.captures_iter(code);
        uses.map(|found| found.extract::<1>().1[0])
            .collect::<HashSet<_>>()
    });
    for assignment in ASSIGNMENT.captures_iter(code) {
        let operator = &assignment["operator"];
        if let Some(quoted) = assignment.name("double").or(assignment.name("single")) {
            found.extend(Some(quoted.as_str()).filter(|value| is_secret_string(value, operator)));
        } else if let Some(bare) = assignment.name("bare") {
            let value = bare.as_str().trim_end_matches([')', ']', '}']);
            let rest = &code[bare.start() + value.len()..];
            if is_bare_secret(&assignment["name"], operator, value, rest)
                && !names_in_use.contains(value)
            {
                found.insert(value);
            }
        }
    }
    found.retain(|secret| secret.chars().count() >= MIN_SECRET_CHARS);
    found.into_iter().map(str::to_owned).collect()
}

/// Whether a value in quotes is a secret, and not a label, a pattern or a pointer to a secret.
fn is_secret_string(value: &str, operator: &str) -> bool {
    if is_stand_in(value) || value.starts_with('^') {
        return false;
    }
    let is_variable_name =
        value.contains('_') && !value.contains(char::is_lowercase) && names_a_secret(value);
    let plain = without_terms(value);
    if has_digit(&plain) {
        return !is_variable_name || looks_random(value);
    }
    // Parsers compare their tokens with all kinds of words.
    (!is_comparison(operator) && !is_name(&plain)) || looks_random(value)
}

/// Whether a value without quotes is a secret, as in YAML or a shell, and not a type or an expression.
/// `rest` is the text after it.
fn is_bare_secret(name: &str, operator: &str, value: &str, rest: &str) -> bool {
    let is_number = value.starts_with("0x") && value.len() <= "0x".len() + 16;
    let is_code = value.contains(['(', '[']) || value.starts_with(['$', ':']) || is_number;
    if is_code || is_comparison(operator) || is_stand_in(value) {
        return false;
    }
    if looks_random(value) {
        return true;
    }
    // A connection string, such as `User=app;Password=x;`, has semicolons too.
    let code_follows = rest
        .trim_start_matches(' ')
        .starts_with([',', ')', ']', '=', '|', '{', '?', '+'])
        || (rest.starts_with(';') && operator != "=");
    let plain = without_terms(value);
    // A name may have a number in it, but seldom two, or a year.
    let digits = plain.matches(|c: char| c.is_ascii_digit()).count();
    if (code_follows && digits < 2) || CAMEL_CASE_NAME.is_match(value) {
        false
    } else if operator == "=" && !name.contains(char::is_lowercase) {
        has_digit(&plain) || !is_name(&plain)
    } else {
        has_digit(&plain) && value.contains(char::is_alphabetic) && !is_expression(value)
    }
}

fn is_comparison(operator: &str) -> bool {
    operator.contains("==") || operator.contains("!=")
}

fn has_digit(value: &str) -> bool {
    value.contains(|c: char| c.is_ascii_digit())
}

/// The value with the digits of its technical terms taken out.
fn without_terms(value: &str) -> Cow<'_, str> {
    TECHNICAL_TERM.replace_all(value, |term: &Captures<'_>| {
        term[0].replace(|c: char| c.is_ascii_digit(), "")
    })
}

/// Whether it has more numbers, or shorter words, than a name that a person would give.
fn looks_random(value: &str) -> bool {
    let plain = without_terms(value);
    let pieces: Vec<&str> = PIECE
        .find_iter(&plain)
        .map(|piece| piece.as_str())
        .collect();
    let numbers = pieces.iter().filter(|piece| has_digit(piece)).count();
    let bytes: usize = pieces.iter().map(|piece| piece.len()).sum();
    numbers >= 3 || (pieces.len() >= 6 && bytes * 2 < pieces.len() * 5)
}

/// Whether it stands in for a secret: a placeholder, an example, or the place where the secret is kept.
fn is_stand_in(value: &str) -> bool {
    const EXAMPLES: [&str; 6] = ["example", "sample", "fake", "replace", "insert", "todo"];
    const STORES: [&str; 5] = ["arn:", "vault:", "env:", "file:", "ENC["];
    let lower = value.to_lowercase();
    let is_example = EXAMPLES.iter().any(|word| lower.contains(word));
    is_placeholder(value)
        || value.contains("://")
        || STORES.iter().any(|store| value.starts_with(store))
        || ((is_example || value.starts_with(['/', '.', '~'])) && !looks_random(value))
}

fn is_word(value: &str) -> bool {
    value.len() < 12 && value.chars().all(char::is_alphabetic)
}

/// A label or a key such as `auth.password` or `X-Api-Key`, which is often assigned to such names.
fn is_name(value: &str) -> bool {
    let is_separator = |c: char| "_-.:".contains(c);
    let is_spelled = value.chars().all(|c| c.is_alphabetic() || is_separator(c));
    let is_label = value.contains(is_separator) || !value.is_ascii();
    is_word(value) || (is_spelled && is_label && names_a_secret(value))
}

fn is_expression(value: &str) -> bool {
    value.contains([')', '{', '<', '>', '.', '_', ':', '&', '\\'])
        || value.starts_with(['*', '!', '@'])
        || names_a_secret(value)
}

fn names_a_secret(value: &str) -> bool {
    let value = value.to_lowercase();
    let words = ["pass", "pwd", "secret", "token", "key", "auth"];
    words.iter().any(|word| value.contains(word))
}

fn is_placeholder(value: &str) -> bool {
    const WHOLE: [&str; 6] = ["password", "passwd", "pass", "pwd", "secret", "token"];
    const PARTS: [&str; 14] = [
        "${",
        "{{",
        "#{",
        "...",
        "…",
        "***",
        "xxxx",
        "your",
        "changeme",
        "change_me",
        "change-me",
        "placeholder",
        "redacted",
        "dummy",
    ];
    let value = value.to_lowercase();
    value.starts_with(['<', '{', '%', '['])
        || INTERPOLATION.is_match(&value)
        || WHOLE.contains(&value.as_str())
        || PARTS.iter().any(|part| value.contains(part))
}
