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
    review-job:
      description: The name of the review job in the merge request's pipeline.
      default: tribunal
    timeout:
      description: The job's time limit. It waits for a review that is running, so keep it above that job's.
      default: 35m
---
# Include this only on a branch that has no other job, because a webhook runs its pipeline for every comment.
tribunal-listener:
  image: $[[ inputs.image ]]
  timeout: $[[ inputs.timeout ]]
  rules:
    - if: $CI_PIPELINE_SOURCE == "trigger"
  variables:
    GIT_STRATEGY: none
    TRIBUNAL_INPUT_PROJECT: $[[ inputs.project ]]
    TRIBUNAL_INPUT_DOWNLOAD_URL: $[[ inputs.download-url ]]
    TRIBUNAL_INPUT_SHA256: $[[ inputs.sha256 ]]
    TRIBUNAL_INPUT_JOB: $[[ inputs.review-job ]]
  cache:
    key: tribunal-0.1.0-dispatch
    paths: [.tribunal-cache/bin/]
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
      get_tribunal && "$tribunal" dispatch --event "$TRIGGER_PAYLOAD" --retry "$TRIBUNAL_INPUT_JOB" || exit $?
