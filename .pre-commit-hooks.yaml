# Hooks for https://pre-commit.com. They run the tribunal that is on PATH; see docs/local.md.
- id: tribunal
  name: Tribunal (staged changes)
  description: Reviews what is about to be committed, and stops the commit on a critical finding.
  entry: tribunal review --staged
  language: system
  stages: [pre-commit]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: 3.2.0

- id: tribunal-push
  name: Tribunal (commits to push)
  description: Reviews the commits that are about to be pushed, and stops the push on a critical finding.
  # pre-commit names no range when the remote has none of the history, and then nothing can be compared.
  entry: >-
    sh -c 'if [ -n "$PRE_COMMIT_FROM_REF" ];
    then exec tribunal review "$PRE_COMMIT_FROM_REF..$PRE_COMMIT_TO_REF" "$@";
    else echo "Nothing was reviewed: there is no earlier commit to compare with."; fi' --
  language: system
  stages: [pre-push]
  pass_filenames: false
  always_run: true
  verbose: true
  minimum_pre_commit_version: 3.2.0
