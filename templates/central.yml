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
    stage:
      description: The stage of both jobs.
      default: test
    mode:
      description: An advisory review is posted, casts no vote and never blocks. Empty leaves it to the configuration.
      options: ["", advisory, blocking]
      default: ""
    config:
      description: The path in this project, or the URL, of the operator's configuration.
      default: ""
    model:
      description: One model for every agent, as provider/model.
      default: ""
    dry-run:
      description: Write each review to the log and the artifacts only. Nothing is posted.
      type: boolean
      default: false
    review-tag:
      description: A runner tag for the review job, which is in a child pipeline and so does not inherit default:tags.
      default: ""
    timeout:
      description: The review job's time limit. Keep it above limits.total_timeout, so that a partial review is still posted.
      default: 30m
---
# The webhook's payload is a file, which neither rules nor resource_group can read. So one job turns
# it into a child pipeline, and all that passes from the payload into that pipeline is two numbers.
tribunal-dispatch:
  image: $[[ inputs.image ]]
  stage: $[[ inputs.stage ]]
  needs: []
  timeout: 5m
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
  inherit:
    default: [tags]
  variables:
    GIT_DEPTH: "1"
    TRIBUNAL_CONFIG: $[[ inputs.config ]]
    # These are written into the child pipeline, which is an artifact: none may hold a secret.
    TRIBUNAL_INPUT_IMAGE: $[[ inputs.image ]]
    TRIBUNAL_INPUT_PROJECT: $[[ inputs.project ]]
    TRIBUNAL_INPUT_DOWNLOAD_URL: $[[ inputs.download-url ]]
    TRIBUNAL_INPUT_SHA256: $[[ inputs.sha256 ]]
    TRIBUNAL_INPUT_MODE: $[[ inputs.mode ]]
    TRIBUNAL_INPUT_CONFIG: $[[ inputs.config ]]
    TRIBUNAL_INPUT_MODEL: $[[ inputs.model ]]
    TRIBUNAL_INPUT_TAG: $[[ inputs.review-tag ]]
    TRIBUNAL_INPUT_TIMEOUT: $[[ inputs.timeout ]]
    # Alone in a value, a boolean input would stay a boolean, and a variable is text.
    TRIBUNAL_INPUT_SWITCHES: dry-run=$[[ inputs.dry-run ]]
  cache:
    key: tribunal-0.1.0-dispatch
    paths: [.tribunal-cache/bin/]
  script:
    # It goes through a file because the child pipeline needs it too.
    - |
      cat > get-tribunal.sh <<'END'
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
      END
    - |
      . ./get-tribunal.sh
      get_tribunal || exit $?
      decision=$("$tribunal" dispatch --event "$TRIGGER_PAYLOAD") || exit $?
      number() { printf '%s\n' "$decision" | sed -n "s/^$1=\([0-9][0-9]*\)\$/\1/p" | head -n 1; }
      quote() { printf "'%s'" "$(printf '%s' "$1" | tr '\n' ' ' | sed "s/'/''/g")"; }
      project=$(number TRIBUNAL_PROJECT_ID)
      iid=$(number TRIBUNAL_MERGE_REQUEST_IID)
      flags=
      case "$TRIBUNAL_INPUT_SWITCHES" in *dry-run=true*) flags=--dry-run ;; esac

      if [ -n "$project" ] && [ -n "$iid" ]; then
        echo "Merge request !$iid of project $project needs a review."
        cat > tribunal-pipeline.yml <<END
      # A child pipeline does not take this from its parent. A commit here must not cancel waiting reviews.
      workflow:
        auto_cancel:
          on_new_commit: none
      review-$project-$iid:
        image: $(quote "$TRIBUNAL_INPUT_IMAGE")
        ${TRIBUNAL_INPUT_TAG:+tags: [$(quote "$TRIBUNAL_INPUT_TAG")]}
        timeout: $(quote "$TRIBUNAL_INPUT_TIMEOUT")
        resource_group: tribunal-$project-$iid
        variables:
          GIT_DEPTH: "1"
          TRIBUNAL_MODE: $(quote "$TRIBUNAL_INPUT_MODE")
          TRIBUNAL_CONFIG: $(quote "$TRIBUNAL_INPUT_CONFIG")
          TRIBUNAL_MODEL: $(quote "$TRIBUNAL_INPUT_MODEL")
          TRIBUNAL_OUT: tribunal-report
          TRIBUNAL_INPUT_PROJECT: $(quote "$TRIBUNAL_INPUT_PROJECT")
          TRIBUNAL_INPUT_DOWNLOAD_URL: $(quote "$TRIBUNAL_INPUT_DOWNLOAD_URL")
          TRIBUNAL_INPUT_SHA256: $(quote "$TRIBUNAL_INPUT_SHA256")
        cache:
          key: tribunal-0.1.0
          when: always
          paths: [.tribunal-cache/bin/, .tribunal-cache/opencode-*/opencode]
        script:
          - |
      $(sed 's/^/      /' get-tribunal.sh)
          - echo '{"object_kind":"merge_request","project":{"id":$project},"object_attributes":{"iid":$iid,"action":"open"}}' > tribunal-event.json
          # Before Runner 19.1, every failure becomes exit code 1 unless the script itself exits.
          - get_tribunal && "\$tribunal" review --event tribunal-event.json $flags || exit \$?
        # A block is the commit status's business. A red pipeline here means that a review went wrong.
        allow_failure:
          exit_codes: [1]
        artifacts:
          when: always
          access: developer
          expire_in: 30 days
          paths: [tribunal-report/]
      END
      else
        echo "This event needs no review."
        # GitLab refuses an empty child pipeline. A manual job takes no runner.
        echo 'nothing-to-review: { when: manual, script: [echo] }' > tribunal-pipeline.yml
      fi
  artifacts:
    expire_in: 1 day
    paths:
      - tribunal-pipeline.yml

tribunal-review:
  stage: $[[ inputs.stage ]]
  needs: [tribunal-dispatch]
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
  # Forwarded variables become pipeline variables, which this project should forbid.
  inherit:
    variables: false
  trigger:
    include:
      - artifact: tribunal-pipeline.yml
        job: tribunal-dispatch
    forward:
      yaml_variables: false
      pipeline_variables: false
