# Tests every change. In a mirror, it also builds the image into the mirror's own registry, and
# releases the components for each version tag.
workflow:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
    - if: $CI_COMMIT_TAG =~ /^v?\d+\.\d+\.\d+$/

stages: [test, build, release]

.rust:
  stage: test
  image: rust:1.95-trixie
  interruptible: true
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
  stage: test
  image: node:22-trixie
  interruptible: true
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
  stage: test
  image: rust:1.95-trixie
  interruptible: true
  variables:
    CARGO_INSTALL_ROOT: $CI_PROJECT_DIR/target/tools
  cache:
    key: cargo-deny
    paths: [target/tools/]
  script:
    - cargo install --locked cargo-deny@0.22.3
    - target/tools/bin/cargo-deny check

build-image:
  stage: build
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
    name: registry.gitlab.com/gitlab-org/cli:latest
    entrypoint: [""]
  rules:
    - if: $CI_COMMIT_TAG
  script:
    - echo "Releasing $CI_COMMIT_TAG"
  release:
    tag_name: $CI_COMMIT_TAG
    description: Tribunal $CI_COMMIT_TAG, with the components review, central and learn.
