//! What a path's name says about its file. Letter case never matters.

use std::collections::HashSet;
use std::sync::LazyLock;

use super::ChangedFile;

/// A list of lower-case words, separated by white space.
type Words = LazyLock<HashSet<&'static str>>;

fn set(list: &'static str) -> HashSet<&'static str> {
    list.split_whitespace().collect()
}

static LOCK_FILES: Words = LazyLock::new(|| {
    set("cargo.lock package-lock.json npm-shrinkwrap.json yarn.lock pnpm-lock.yaml bun.lock bun.lockb
         deno.lock go.sum go.work.sum gopkg.lock glide.lock poetry.lock pipfile.lock pdm.lock uv.lock
         pixi.lock pylock.toml conda-lock.yml gemfile.lock composer.lock mix.lock rebar.lock
         pubspec.lock podfile.lock cartfile.resolved package.resolved packages.lock.json paket.lock
         gradle.lockfile flake.lock .terraform.lock.hcl chart.lock conan.lock renv.lock
         module.bazel.lock stack.yaml.lock cabal.project.freeze shard.lock devbox.lock")
});
static VENDOR_DIRECTORIES: Words = LazyLock::new(|| {
    set("node_modules bower_components jspm_packages site-packages third_party third-party thirdparty
         3rdparty vendored _vendor")
});
/// Below these, `vendor` is somebody who sells things.
static APPLICATION_DIRECTORIES: Words = LazyLock::new(|| {
    set("models controllers views pages components features domain routes handlers java kotlin")
});
static MIGRATION_DIRECTORIES: Words =
    LazyLock::new(|| set("migrations migration migrate post_migrate alembic flyway liquibase"));
static SENSITIVE_WORDS: Words = LazyLock::new(|| {
    set("auth authn authz authenticate authentication authenticator authorize authorise authorizer
         authorization authorisation oauth oidc saml sso jwt login mfa crypto cryptography cipher
         encrypt encryption decrypt decryption tls ssl security secret secrets password passwords
         passwd credential credentials keystore permission permissions acl acls rbac iam csrf sudoers
         codeowners jenkinsfile")
});
static TEST_WORDS: Words = LazyLock::new(|| set("test tests spec specs"));

const GENERATED_ENDINGS: [&str; 17] = [
    ".pb.go",
    ".pb.gw.go",
    ".pb.cc",
    ".pb.h",
    ".pb.swift",
    ".pb.dart",
    "_pb2.py",
    "_pb2.pyi",
    "_pb2_grpc.py",
    "_pb.js",
    "_pb.d.ts",
    "_pb.rb",
    ".g.dart",
    ".freezed.dart",
    ".designer.cs",
    ".g.cs",
    ".pnp.cjs",
];
const MINIFIED_ENDINGS: [&str; 6] = [
    ".min.js",
    ".min.mjs",
    ".min.cjs",
    ".min.css",
    "-min.js",
    ".bundle.js",
];
const SOURCE_MAP_ENDINGS: [&str; 5] = [".js.map", ".mjs.map", ".cjs.map", ".css.map", ".ts.map"];
const CI_DIRECTORIES: [&str; 6] = [
    ".gitlab/ci/",
    ".gitlab-ci/",
    ".github/workflows/",
    ".github/actions/",
    ".circleci/",
    ".buildkite/",
];
const CI_ENDINGS: [&str; 5] = [
    "gitlab-ci.yml",
    "gitlab-ci.yaml",
    ".travis.yml",
    "azure-pipelines.yml",
    "bitbucket-pipelines.yml",
];

pub struct PathName<'a> {
    original: &'a str,
    path: String,
}

impl<'a> PathName<'a> {
    pub fn of(path: &'a str) -> Self {
        Self {
            original: path,
            path: path.to_ascii_lowercase(),
        }
    }

    fn file(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    fn directories(&self) -> impl Iterator<Item = &str> {
        let parent = self.path.rsplit_once('/').map(|(parent, _)| parent);
        parent.into_iter().flat_map(|parent| parent.split('/'))
    }

    fn ends_with(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.path.ends_with(ending))
    }

    pub fn is_lock_file(&self) -> bool {
        LOCK_FILES.contains(self.file())
    }

    pub fn is_vendored(&self) -> bool {
        let mut outside_application = self
            .directories()
            .take_while(|name| !APPLICATION_DIRECTORIES.contains(name));
        self.directories().any(|name| VENDOR_DIRECTORIES.contains(name))
            || outside_application.any(|name| name == "vendor")
            || [".yarn/cache/", ".yarn/releases/"].iter().any(|yarn| self.path.starts_with(yarn))
            // In lower case it is as likely to hold Kubernetes manifests.
            || ["Pods/", "ios/Pods/"].iter().any(|pods| self.original.starts_with(pods))
    }

    pub fn is_minified(&self) -> bool {
        self.ends_with(&MINIFIED_ENDINGS)
    }

    pub fn is_source_map(&self) -> bool {
        self.ends_with(&SOURCE_MAP_ENDINGS)
    }

    pub fn is_generated(&self) -> bool {
        self.ends_with(&GENERATED_ENDINGS) || self.file().starts_with("zz_generated")
    }

    pub(super) fn is_noise(&self) -> bool {
        self.is_lock_file()
            || self.is_vendored()
            || self.is_minified()
            || self.is_source_map()
            || self.is_generated()
    }

    pub fn is_migration(&self) -> bool {
        // A tool's or a library's folder can have such a name too.
        let is_script =
            self.path.ends_with(".sql") || self.file().starts_with(|c: char| c.is_ascii_digit());
        if self.is_lock_file()
            || self.is_minified()
            || self.is_source_map()
            || (self.is_vendored() && !is_script)
        {
            return false;
        }
        let flyway = self.file().starts_with('v')
            && self.file().contains("__")
            && self.path.ends_with(".sql");
        flyway
            || self.path.contains("db/changelog/")
            || self
                .directories()
                .any(|name| MIGRATION_DIRECTORIES.contains(name))
    }

    pub fn is_review_policy(&self) -> bool {
        self.path.starts_with(".tribunal/")
    }

    pub fn is_sensitive(&self) -> bool {
        self.is_review_policy()
            || self.ends_with(&CI_ENDINGS)
            || CI_DIRECTORIES.iter().any(|ci| self.path.starts_with(ci))
            || words(self.original).any(|word| SENSITIVE_WORDS.contains(word.as_str()))
    }

    pub fn is_test(&self) -> bool {
        words(self.original).any(|word| TEST_WORDS.contains(word.as_str()))
    }

    pub fn is_prose(&self) -> bool {
        self.ends_with(&[".md", ".mdx", ".rst", ".adoc"])
    }

    pub fn is_environment_example(&self) -> bool {
        let parts = || self.file().split(['.', '-', '_']);
        parts().any(|part| matches!(part, "env" | "envrc"))
            && parts().any(|part| matches!(part, "example" | "sample" | "template" | "dist"))
    }

    /// The file's name without extensions or words for a test, so that a test and its code share it.
    pub fn subject(&self) -> String {
        let file = self.original.rsplit('/').next().unwrap_or_default();
        let stem = file.split('.').next().unwrap_or_default();
        words(stem)
            .filter(|word| !TEST_WORDS.contains(word.as_str()))
            .collect()
    }
}

/// Runs of letters or of digits, also cut where camel case cuts them: `JWTAuth2` is `jwt`, `auth`, `2`.
fn words(text: &str) -> impl Iterator<Item = String> {
    let bytes = text.as_bytes();
    let begins_word = move |at: usize| {
        let (before, here) = (bytes[at - 1], bytes[at]);
        let lower_follows = bytes.get(at + 1).is_some_and(u8::is_ascii_lowercase);
        !here.is_ascii_alphanumeric()
            || before.is_ascii_digit() != here.is_ascii_digit()
            || here.is_ascii_uppercase() && (before.is_ascii_lowercase() || lower_follows)
    };
    let mut end = 0;
    std::iter::from_fn(move || {
        let start = (end..bytes.len()).find(|&at| bytes[at].is_ascii_alphanumeric())?;
        end = (start + 1..bytes.len())
            .find(|&at| begins_word(at))
            .unwrap_or(bytes.len());
        Some(text[start..end].to_ascii_lowercase())
    })
}

/// Whether the file is left out whatever its content and the configuration are.
pub fn is_noise_by_name(file: &ChangedFile) -> bool {
    let mut names = file.paths().map(PathName::of);
    names.all(|name| name.is_noise()) && !always_reviewed(file)
}

pub fn always_reviewed(file: &ChangedFile) -> bool {
    let mut names = file.paths().map(PathName::of);
    names.any(|name| name.is_migration() || name.is_review_policy())
}
