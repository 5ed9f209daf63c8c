//! A job on a stock image, which downloads Tribunal and OpenCode from registries on loopback.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Pipeline, ROOT, outcome, shown};
use crate::rig::gitlab::Project;
use crate::rig::model::submit;
use crate::rig::opencode;
use crate::rig::run::Run;
use crate::rig::sample::{self, Size};
use crate::rig::server::{Reply, Stub};
use crate::rig::world::World;
use crate::{BINARY, world};

const ASSET: &str = if cfg!(target_arch = "aarch64") {
    "tribunal-linux-arm64"
} else {
    "tribunal-linux-x64"
};
const HARMLESS: &str = "#!/bin/sh\necho The download ran.\n";

/// Publishes `binary` in `tools/tribunal`, with the script that a tag's pipeline uses.
fn publish(world: &World, binary: &Path) -> Project {
    let (publisher, source) = (
        world.gitlab.add_project("tools/tribunal"),
        world.new_folder("source"),
    );
    let script = format!(
        r#"mkdir .ci dist && cp "$0/.ci/publish" .ci && cp "$0/Cargo.toml" . && cp "$1" dist/{ASSET} &&
        (cd dist && sha256sum {ASSET} > SHA256SUMS) && .ci/publish"#
    );
    let job = world
        .runner(&publisher, "push", &source)
        .program("sh")
        .args(&["-c", &script, ROOT])
        .arg(binary);
    job.env("CI_COMMIT_TAG", concat!("v", env!("CARGO_PKG_VERSION")))
        .run()
        .exits(0);
    publisher
}

fn npm_registry() -> Stub {
    let gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    let mut package = tar::Builder::new(gzip);
    package
        .append_path_with_name(opencode::binary(), "package/bin/opencode")
        .unwrap();
    Stub::start(Reply::bytes(
        200,
        package.into_inner().unwrap().finish().unwrap(),
    ))
}

fn downloads(run: &Run) -> Vec<&str> {
    let paths = run.gitlab_calls.iter().map(|call| call.path.as_str());
    let paths = paths.filter(|path| path.contains("/packages/generic/"));
    paths.filter_map(|path| path.rsplit('/').next()).collect()
}

/// `TRIBUNAL_TEST_BINARY` names another binary to publish, such as the static one of a release.
#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn a_stock_image_downloads_both_programs_once_and_posts_a_review() {
    let world = world();
    let binary = std::env::var_os("TRIBUNAL_TEST_BINARY").map_or(BINARY.into(), PathBuf::from);
    publish(&world, &std::path::absolute(binary).unwrap());
    let registry = npm_registry();
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .model
        .script("general", [submit([sample::traversal()])]);
    let pipeline = Pipeline::including(
        &world,
        &world.ci(&mr),
        "review",
        &json!({"config": "operator.toml"}),
    );
    let pipeline = pipeline.with("TRIBUNAL_NPM_REGISTRY", &registry.url);
    // With isolation, each job starts in a new folder, and keeps only what the component caches.
    let runner = pipeline
        .runner()
        .arg("--shell-isolation")
        .unset("TRIBUNAL_OPENCODE");

    let run = shown(runner.clone());
    assert_eq!(outcome(&run, "tribunal"), "FAIL");
    assert_eq!(downloads(&run), ["SHA256SUMS", ASSET]);
    assert_eq!(
        mr.thread(&sample::traversal().title).lines(),
        (None, Some(9))
    );
    assert!(mr.blocked());

    mr.reply(
        &mr.thread(&sample::traversal().title),
        crate::rig::gitlab::AUTHOR,
        "Are you sure?",
    );
    let run = shown(runner);
    assert_eq!(downloads(&run), ["SHA256SUMS"]);
    assert!(!run.calls.is_empty(), "the second job needed OpenCode too");
    assert_eq!(registry.requests().len(), 1);
}

#[test]
#[ignore = "needs gitlab-ci-local and rsync"]
fn a_download_or_a_cached_file_with_the_wrong_checksum_is_not_run() {
    let world = world();
    let publisher = publish(&world, &world.write("binary", HARMLESS));
    let mr = sample::open(&world.project, Size::Trivial);
    let pipeline = |inputs| Pipeline::including(&world, &world.ci(&mr), "review", &inputs);
    let refuses = |pipeline: Pipeline| {
        let run = shown(pipeline.runner());
        assert_eq!(outcome(&run, "tribunal"), "WARN");
        assert!(run.stderr.contains("wrong checksum") && !run.stdout.contains(" ran."));
    };
    let other = HARMLESS.replace("The download", "Another program");

    let cached = pipeline(json!({}));
    let cache = cached.folder.join(".tribunal-cache/bin");
    fs::create_dir_all(&cache).unwrap();
    fs::write(cache.join(ASSET), &other).unwrap();
    assert!(shown(cached.runner()).stdout.contains("The download ran."));

    refuses(pipeline(json!({"sha256": "ab".repeat(32)})));
    publisher.edit(|project| {
        project
            .automation
            .package_files
            .push((ASSET.into(), other.into()))
    });
    refuses(pipeline(json!({})));
}
