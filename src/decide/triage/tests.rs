use std::sync::Arc;

use super::*;
use crate::domain::diff::{numbered_len, tests::file};
use crate::domain::{ChangedFile, DiffContent, Generated, Globs, ModelClass, Reviewer, Tier};

fn globs(patterns: &[&str]) -> Globs {
    Globs::new(patterns).unwrap()
}

fn edited(path: &str, lines: usize) -> ChangedFile {
    file(
        path,
        &format!("@@ -0,0 +1,{lines} @@\n{}", "+line\n".repeat(lines)),
    )
}

fn renamed(from: &str, to: &str) -> ChangedFile {
    ChangedFile {
        old_path: from.into(),
        ..edited(to, 1)
    }
}

fn shared(files: impl IntoIterator<Item = ChangedFile>) -> Vec<Arc<ChangedFile>> {
    files.into_iter().map(Arc::new).collect()
}

#[test]
fn noise_is_left_out_with_its_reason() {
    let cases = [
        ("web/Package-Lock.json", Some("lock file")),
        ("vendor/lib/x.go", Some("vendored")),
        ("web/app.min.js", Some("minified")),
        ("web/app.js.map", Some("source map")),
        ("api/user.pb.go", Some("generated, by its name")),
        ("fixtures/a.json", Some("ignored by configuration")),
        ("app/models/vendor/invoice.rb", None),
        ("src/vendor.rs", None),
        ("src/file.lock.rs", None),
    ];
    for (path, reason) in cases {
        let found = exclusion(&edited(path, 1), &globs(&["fixtures/"]), None);
        assert_eq!(found.map(Exclusion::reason), reason, "{path}");
    }
}

#[test]
fn migrations_policy_and_renames_cannot_be_hidden() {
    for path in [
        "db/migrations/2.sql",
        "sql/V2__add.sql",
        "vendor/engine/db/migrate/20260101_add.rb",
        ".tribunal/config.toml",
    ] {
        assert_eq!(
            exclusion(&edited(path, 1), &globs(&["**"]), Some(Generated::Marker)),
            None
        );
    }
    let of = |from, to| exclusion(&renamed(from, to), &globs(&["fixtures/"]), None);
    assert_eq!(
        [
            of("a.js", "a.min.js"),
            of("a", "fixtures/a"),
            of("vendor/a", "a")
        ],
        [None; 3]
    );
    assert_eq!(of("vendor/a", "vendor/b"), Some(Exclusion::Vendored));
}

#[test]
fn noise_under_a_folder_named_like_migrations_is_noise() {
    for (path, why) in [
        (
            "vendor/golang-migrate/migrate/v4/migrate.go",
            Exclusion::Vendored,
        ),
        ("tools/migrate/package-lock.json", Exclusion::LockFile),
        ("tools/migration/app.min.js", Exclusion::Minified),
    ] {
        assert_eq!(exclusion(&edited(path, 1), &globs(&[]), None), Some(why));
    }
}

#[test]
fn a_file_is_too_large_only_if_it_is_not_noise() {
    let of = |path| {
        exclusion(
            &edited(path, 0).with_content(DiffContent::TooLarge),
            &globs(&[]),
            None,
        )
    };
    assert_eq!(
        [of("a.py"), of("yarn.lock")],
        [Some(Exclusion::TooLarge), Some(Exclusion::LockFile)]
    );
}

#[test]
fn size_decides_the_tier() {
    let of = |files: usize, lines| tier(&shared(vec![edited("a", lines); files]), &globs(&[])).0;
    assert_eq!([of(1, 10), of(20, 0)], [Tier::Trivial; 2]);
    assert_eq!([of(1, 11), of(20, 5)], [Tier::Lite; 2]);
    assert_eq!([of(1, 101), of(21, 0)], [Tier::Full; 2]);
}

#[test]
fn a_sensitive_word_must_be_a_whole_word() {
    let of = |file| tier(&shared([file]), &globs(&["billing/"])).0;
    for path in "auth/a oauth2.rs AuthService.java JWTAuth.kt OAuthClient.cs user_permissions.py .gitlab-ci.yml docs/CODEOWNERS .tribunal/a billing/a".split(' ') {
        assert_eq!([of(edited(path, 1)), of(renamed(path, "plain"))], [Tier::Full; 2], "{path}");
    }
    for path in [
        "docs/authors.md",
        "AUTHORS",
        "secretary.py",
        "oracle/größe.sql",
    ] {
        assert_eq!(of(edited(path, 1)), Tier::Trivial, "{path}");
    }
}

#[test]
fn specialists_join_when_they_have_work() {
    let reviewer = |name: &str, paths: &[&str]| Reviewer {
        name: name.into(),
        description: String::new(),
        class: ModelClass::Light,
        tiers: vec![Tier::Lite],
        paths: paths.iter().map(ToString::to_string).collect(),
        timeout_factor: 1.0,
        prompt: String::new(),
    };
    let all = [
        reviewer("standards", &[]),
        reviewer("agents-md", &["Makefile"]),
    ];
    let names = |tier, files: Vec<ChangedFile>, rules| -> Vec<&str> {
        panel(tier, &all, &shared(files), rules)
            .iter()
            .map(|each| each.name.as_str())
            .collect()
    };
    let added = |path| ChangedFile {
        old: None,
        ..edited(path, 1)
    };
    let variable = |patch| file("web/.env.local.example", &format!("@@ -1 +1 @@\n{patch}"));
    assert_eq!(
        names(Tier::Lite, vec![added("new/a.py")], true),
        ["standards"]
    );
    assert!(names(Tier::Trivial, vec![added("Makefile")], true).is_empty());
    let moved = vec![renamed("lib/a", "src/a"), renamed("lib/b", "src/b")];
    for files in [
        vec![edited("Makefile", 1)],
        vec![added("uv.lock")],
        vec![variable("+KEY=")],
        moved,
    ] {
        assert_eq!(names(Tier::Lite, files, false), ["agents-md"]);
    }
    for file in [
        edited("uv.lock", 1),
        added("vendor/x/Makefile"),
        variable("-A=1\n+A=2\n+# B=3"),
        renamed("lib/a", "src/a"),
    ] {
        assert!(names(Tier::Lite, vec![file], false).is_empty());
    }
}

#[test]
fn shards_put_risk_first_and_tests_beside_their_code() {
    let paths = [
        "docs/a.md",
        "docs/b.md",
        "shop/cart.py",
        "tests/test_cart.py",
        "web/auth.js",
        "web/page.js",
    ];
    let files = shared(paths.map(|path| edited(path, 20)));
    let shards = shards(&files, 560, &globs(&[]));
    let names: Vec<Vec<_>> = shards
        .iter()
        .map(|shard| shard.iter().map(|file| file.path.as_str()).collect())
        .collect();
    assert_eq!(names, [&paths[4..], &paths[2..4], &paths[..2]]);
}

#[test]
fn shards_fit_and_lose_no_line() {
    let mut random = fastrand::Rng::with_seed(3);
    let files = shared((0..300).map(|name| {
        edited(
            &format!("d{}/f{name}", random.u8(..30)),
            random.usize(..200),
        )
    }));
    let shards = shards(&files, 1500, &globs(&[]));
    assert!(
        shards
            .iter()
            .all(|shard| shard.iter().map(|file| numbered_len(file)).sum::<usize>() <= 1500)
    );
    for file in &files {
        let parts: Vec<_> = shards
            .iter()
            .flatten()
            .filter(|part| part.path == file.path)
            .collect();
        assert!(!parts.is_empty() && parts.iter().flat_map(|part| part.lines()).eq(file.lines()));
    }
}
