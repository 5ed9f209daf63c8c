spec:
  inputs:
    image:
      description: Any image with git, curl and glibc. If it has tribunal on its PATH, nothing is downloaded.
      default: buildpack-deps:trixie-scm
    project:
      description: The path or ID of the project on this instance whose package registry holds Tribunal's binaries.
      default: tools/tribunal
    download-url:
      description: The URL of a directory that holds the binaries and SHA256SUMS, to use instead of a project.
      default: ""
    sha256:
      description: The checksums that the binary may have, separated by spaces. Empty takes them from SHA256SUMS.
      default: ""
    job-name:
      description: The name of the job.
      default: tribunal
    stage:
      description: The stage of the job.
      default: test
    needs:
      description: Jobs to wait for, such as those whose reports are ingested. By default the review starts at once.
      type: array
      default: []
    mode:
      description: An advisory review is posted, casts no vote and never blocks. Empty leaves it to the configuration.
      options: ["", advisory, blocking]
      default: ""
    config:
      description: The path or URL of the operator's configuration.
      default: ""
    model:
      description: One model for every agent, as provider/model.
      default: ""
    ingest:
      description: Reports of other tools to verify and merge into the review. Paths or globs, separated by spaces.
      default: ""
    dry-run:
      description: Write the review to the log and the artifacts only. Nothing is posted and no verdict blocks.
      type: boolean
      default: false
    block-on-error:
      description: Fail the pipeline when the set-up is wrong (exit 2) or the review could not finish (exit 3).
      type: boolean
      default: false
    timeout:
      description: The job's time limit. Keep it above limits.total_timeout, so that a partial review is still posted.
      default: 30m
    pipeline:
      description: The kind of pipeline to run in. A branch pipeline has the job only while the branch has an open merge request.
      options: [merge-request, branch]
      default: merge-request
    interruptible:
      description: Let a newer push cancel the job. Without this, GitLab also lets the project's outdated jobs run on.
      type: boolean
      default: true
    code-quality-baseline:
      description: Add a short job to the default branch, without which GitLab's Code Quality widget shows nothing.
      type: boolean
      default: false
---
"$[[ inputs.job-name ]]":
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  needs: $[[ inputs.needs ]]
  timeout: $[[ inputs.timeout ]]
  interruptible: $[[ inputs.interruptible ]]
  rules:
    - if: $TRIBUNAL_INPUT_PIPELINE == "merge-request" && $CI_PIPELINE_SOURCE != "merge_request_event"
      when: never
    - if: $TRIBUNAL_INPUT_PIPELINE == "branch" && ($CI_COMMIT_BRANCH == null || $CI_OPEN_MERGE_REQUESTS == null || $CI_PIPELINE_SOURCE !~ /^(push|web|api)$/)
      when: never
    # Advice must not fail a pipeline, even when the image cannot be pulled or the job runs out of time.
    - if: $TRIBUNAL_INPUT_SWITCHES =~ /block-on-error=false/ && ($TRIBUNAL_MODE == "advisory" || $TRIBUNAL_INPUT_SWITCHES =~ /dry-run=true/)
      allow_failure: true
    - when: on_success
  # Two jobs of one merge request would publish each other's draft notes.
  resource_group: tribunal-$CI_MERGE_REQUEST_IID-$CI_COMMIT_REF_SLUG
  inherit:
    # The project's own before_script, services and cache are not meant for this image.
    default: [tags]
  variables:
    TRIBUNAL_MODE: $[[ inputs.mode ]]
    TRIBUNAL_CONFIG: $[[ inputs.config ]]
    TRIBUNAL_MODEL: $[[ inputs.model ]]
    TRIBUNAL_OUT: tribunal-report
    TRIBUNAL_INPUT_PROJECT: $[[ inputs.project ]]
    TRIBUNAL_INPUT_DOWNLOAD_URL: $[[ inputs.download-url ]]
    TRIBUNAL_INPUT_SHA256: $[[ inputs.sha256 ]]
    TRIBUNAL_INPUT_PIPELINE: $[[ inputs.pipeline ]]
    TRIBUNAL_INPUT_INGEST: $[[ inputs.ingest ]]
    # Alone in a value, a boolean input would stay a boolean, and a variable is text.
    TRIBUNAL_INPUT_SWITCHES: dry-run=$[[ inputs.dry-run ]] block-on-error=$[[ inputs.block-on-error ]]
  cache:
    key: tribunal-0.1.0
    when: always
    paths: [.tribunal-cache/bin/, .tribunal-cache/opencode-*/opencode]
  script:
    - |
      # Start of get-tribunal.sh
      # Sets $tribunal to the program to run: the one in the image, or else a download whose checksum is right.
      get_tribunal() {
        if command -v tribunal >/dev/null; then tribunal=tribunal; return; fi
        version=0.1.0
        case "$(uname -sm)" in
          "Linux x86_64") asset="tribunal-linux-x64" ;;
          "Linux aarch64") asset="tribunal-linux-arm64" ;;
          *) cannot_start "There is no download for $(uname -sm). Use a Linux runner, or put tribunal on PATH."; return ;;
        esac
        for tool in curl git sha256sum; do
          command -v "$tool" >/dev/null || { cannot_start "The job's image has no $tool. Change the input 'image'."; return; }
        done
        api=$CI_API_V4_URL
        if [ -n "${TRIBUNAL_GITLAB_URL:-}" ]; then api=${TRIBUNAL_GITLAB_URL%/}/api/v4; fi
        publisher=$(printf '%s' "$TRIBUNAL_INPUT_PROJECT" | sed 's|/|%2F|g')
        from=${TRIBUNAL_INPUT_DOWNLOAD_URL:-$api/projects/$publisher/packages/generic/tribunal/$version}
        export TRIBUNAL_CACHE="${TRIBUNAL_CACHE:-$PWD/.tribunal-cache}"
        tribunal=$TRIBUNAL_CACHE/bin/$asset
        if ! { mkdir -p "$TRIBUNAL_CACHE/bin" && work=$(mktemp -d "$TRIBUNAL_CACHE/partial-XXXXXX"); }; then
          cannot_start "The directory $TRIBUNAL_CACHE cannot be written. Set TRIBUNAL_CACHE to another."; return
        fi
        got=0
        download_tribunal || got=$?
        rm -rf "$work"
        return "$got"
      }

      download_tribunal() {
        # Any branch can write the cache, so the checksum never comes from there.
        sums=$(printf '%s' "${TRIBUNAL_INPUT_SHA256:-}" | tr 'A-F' 'a-f')
        if [ -z "$sums" ]; then
          download SHA256SUMS || return
          sums=$(grep "[ *]$asset" "$work/SHA256SUMS") || true
        fi
        if ! has_right_checksum "$tribunal"; then
          download "$asset" || return
          has_right_checksum "$work/$asset" || {
            cannot_start "The download of $asset has the wrong checksum, so it was not run. Compare the input 'sha256' with the release's SHA256SUMS."
            return
          }
          mv -f "$work/$asset" "$tribunal" || return 2
        fi
        chmod +x "$tribunal" || return 2
      }

      has_right_checksum() {
        [ -f "$1" ] && sum=$(sha256sum <"$1") || return 1
        case "$sums" in *"${sum%% *}"*) return 0 ;; *) return 1 ;; esac
      }

      download() {
        file=$1
        echo "Downloading $file of Tribunal $version."
        set -- --fail --silent --show-error --retry 2 --connect-timeout 15 --max-time 600 --output "$work/$file"
        if [ -n "${CI_SERVER_TLS_CA_FILE:-}" ]; then
          # This option replaces the system's authorities, so they are joined to the instance's.
          for pem in "$CI_SERVER_TLS_CA_FILE" "${SSL_CERT_FILE:-}" /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt; do
            if [ -r "$pem" ]; then cat "$pem"; echo; fi
          done >"$work/authorities.pem"
          set -- "$@" --cacert "$work/authorities.pem"
        fi
        # The job token goes only to this instance. curl would carry it along a redirect, so a second call follows that.
        header=
        case "$from" in "$api"/*) header="JOB-TOKEN: $CI_JOB_TOKEN" ;; esac
        moved=$(echo "$header" | curl "$@" --header @- --write-out '%{redirect_url}' --url "${from%/}/$file") &&
          { [ -z "$moved" ] || curl "$@" --location --url "$moved"; } && return
        cannot_start "$file cannot be downloaded. Check that the input 'project' ($TRIBUNAL_INPUT_PROJECT) or 'download-url' names a place that has release $version, and that this job may read it."
      }

      cannot_start() {
        echo "error: $1" >&2
        return 2
      }
      # End of get-tribunal.sh
      set --
      case "$TRIBUNAL_INPUT_SWITCHES" in *dry-run=true*) set -- --dry-run ;; esac
      for report in $TRIBUNAL_INPUT_INGEST; do set -- "$@" --ingest "$report"; done
      status=0
      get_tribunal && "$tribunal" review "$@" || status=$?
      case "$status $TRIBUNAL_INPUT_SWITCHES" in
        "1 "*dry-run=true*) status=0 ;;
        [23]" "*block-on-error=true*) status=1 ;;
      esac
      exit "$status"
  allow_failure:
    exit_codes: [2, 3]
  artifacts:
    when: always
    expire_in: 30 days
    paths:
      - tribunal-report/
    reports:
      codequality: tribunal-report/gl-code-quality-report.json
      metrics: tribunal-report/metrics.txt

# The widget compares a merge request's report with that of the commit which it branched from.
"$[[ inputs.job-name ]]-baseline":
  image: $[[ inputs.image ]]
  # Every pipeline has this stage. GitLab checks a job's stage even when its rules leave it out.
  stage: .pre
  needs: []
  interruptible: $[[ inputs.interruptible ]]
  rules:
    - if: $TRIBUNAL_INPUT_SWITCHES == "baseline=true" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  inherit:
    default: [tags]
  variables:
    GIT_STRATEGY: none
    TRIBUNAL_INPUT_SWITCHES: baseline=$[[ inputs.code-quality-baseline ]]
  script:
    - echo '[]' > gl-code-quality-report.json
  allow_failure: true
  artifacts:
    reports:
      codequality: gl-code-quality-report.json
