# Tests every change. A version tag publishes the static binaries and the components on this instance.
# It runs no tests, so that neither a later advisory nor a missing tool keeps a mirror from releasing.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_COMMIT_TAG =~ /^v?\d+\.\d+\.\d+$/

stages: [test, build, release]

.check:
  stage: test
  interruptible: true
  rules:
    - if: $CI_COMMIT_TAG == null

.rust:
  extends: .check
  image: rust:1.95-trixie
  variables:
    CARGO_HOME: $CI_PROJECT_DIR/.cargo-home
    CARGO_INCREMENTAL: "0"
  cache:
    key:
      files: [Cargo.lock]
      prefix: $PART
    paths: [.cargo-home/registry/, target/]
  script:
    - .ci/run "$PART"

test:
  extends: .rust
  parallel:
    matrix:
      - PART: [quick, suite, components, corpus]

worker:
  extends: .check
  image: node:22-trixie
  script:
    - .ci/run worker

# Needs a daily pipeline schedule on the default branch (Build > Pipeline schedules).
nightly:
  extends: .rust
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  interruptible: false
  timeout: 3h
  variables:
    PART: nightly

dependencies:
  extends: .check
  image: rust:1.95-trixie
  variables:
    CARGO_INSTALL_ROOT: $CI_PROJECT_DIR/target/tools
  cache:
    key: cargo-deny
    paths: [target/tools/]
  script:
    - cargo install --locked cargo-deny@0.22.3
    - target/tools/bin/cargo-deny check

binaries:
  stage: build
  image: rust:1.95-trixie
  rules:
    - if: $CI_COMMIT_TAG
  timeout: 2h
  script:
    - .ci/publish --check
    - apt-get update -q && apt-get install -qy --no-install-recommends python3-venv
    - python3 -m venv /opt/zig && /opt/zig/bin/pip install 'cargo-zigbuild~=0.20' 'ziglang~=0.14.0'
    - rustup target add x86_64-unknown-linux-musl aarch64-unknown-linux-musl
    - PATH="/opt/zig/bin:$PATH" .ci/build-static
    - .ci/publish
  artifacts:
    reports:
      dotenv: dist/release.env

# The image is optional, and many runners forbid what rootless BuildKit needs.
build-image:
  stage: build
  allow_failure: true
  image:
    name: moby/buildkit:rootless
    entrypoint: [""]
  rules:
    - if: $CI_REGISTRY_IMAGE && $CI_COMMIT_TAG
      variables:
        IMAGE_TAG: $CI_COMMIT_TAG
    - if: $CI_REGISTRY_IMAGE && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      variables:
        IMAGE_TAG: $CI_COMMIT_REF_SLUG
  variables:
    BUILDKITD_FLAGS: --oci-worker-no-process-sandbox
  script:
    - mkdir -p ~/.docker
    - login=$(printf '%s:%s' "$CI_REGISTRY_USER" "$CI_REGISTRY_PASSWORD" | base64 | tr -d '\n')
    - printf '{"auths":{"%s":{"auth":"%s"}}}' "$CI_REGISTRY" "$login" > ~/.docker/config.json
    - >-
      buildctl-daemonless.sh build --frontend dockerfile.v0
      --local context=. --local dockerfile=ci-component
      --output "type=image,name=$CI_REGISTRY_IMAGE:$IMAGE_TAG,push=true"

# In a catalog project, a release publishes the components in templates/.
release:
  stage: release
  image:
    # GitLab 17 runs release-cli, and later versions fall back to it.
    name: registry.gitlab.com/gitlab-org/release-cli:latest
    entrypoint: [""]
  needs: [binaries]
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - echo "Releasing $CI_COMMIT_TAG"
  release:
    tag_name: $CI_COMMIT_TAG
    description: Tribunal $CI_COMMIT_TAG, with the components review, listener, central and learn.
    assets:
      links:
        - name: tribunal-linux-x64
          url: $PACKAGE_URL/tribunal-linux-x64
          filepath: /tribunal-linux-x64
          link_type: package
        - name: tribunal-linux-arm64
          url: $PACKAGE_URL/tribunal-linux-arm64
          filepath: /tribunal-linux-arm64
          link_type: package
        - name: SHA256SUMS
          url: $PACKAGE_URL/SHA256SUMS
          filepath: /SHA256SUMS
          link_type: package
