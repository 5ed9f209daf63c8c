//! `tribunal init`.

use std::fs;

use super::says;
use crate::rig::{opencode, sample};

#[test]
fn init_writes_once_and_warns_of_branch_pipelines() {
    let world = crate::world();
    world.project.commit(sample::base());
    let clone = world.clone_project();
    let jobs = "\u{feff}unit:\r\n  script:\r\n    - !reference [.setup, script]\r\n";
    fs::write(clone.join(".gitlab-ci.yml"), jobs).unwrap();
    let init = world.tribunal(&["init"]).in_folder(&clone.join("src"));
    let run = init.clone().run().exits(0);
    says(&run, &["tools/tribunal/review@", "gating the merge: unit."]);
    assert!(!clone.join(".opencode").exists());

    let config = clone.join(".tribunal/config.toml");
    let written = fs::read_to_string(&config).unwrap();
    fs::write(&config, "# ours\n").unwrap();
    fs::write(clone.join(".gitlab-ci.yml"), jobs.to_owned() + &run.stdout).unwrap();
    let run = init.clone().run().exits(0);
    assert!(run.stderr.contains("Kept") && !run.stderr.contains("warning"));
    assert_eq!(fs::read_to_string(&config).unwrap(), "# ours\n");
    init.arg("--force").run().exits(0);
    assert_eq!(fs::read_to_string(&config).unwrap(), written);

    let blocked = world.write(".tribunal", "a file");
    let run = world
        .tribunal(&["init"])
        .in_folder(blocked.parent().unwrap());
    says(&run.run().exits(2), &["cannot be written"]);
}

#[test]
fn opencode_loads_the_fullreview_command() {
    let world = crate::world_with_own_opencode();
    let (folder, home) = (world.new_folder("project"), world.new_folder("home"));
    let init = world.tribunal(&["init", "--opencode"]);
    init.in_folder(&folder).run().exits(0);
    // Without these, OpenCode would download its plugin kit into each of its folders.
    for settings in [folder.join(".opencode"), home.join(".config/opencode")] {
        fs::create_dir_all(settings.join("node_modules")).unwrap();
        let lock = r#"{"packages":{"":{"dependencies":{"@opencode-ai/plugin":"*"}}}}"#;
        fs::write(settings.join("package-lock.json"), lock).unwrap();
    }
    let job = world
        .tribunal(&["debug", "config"])
        .program(opencode::binary());
    let job = ["GITLAB_TOKEN", "RIG_KEY"]
        .into_iter()
        .fold(job, |job, name| job.unset(name));
    let run = job
        .in_folder(&folder)
        .env("HOME", &home)
        .env("TMPDIR", &home)
        .env("OPENCODE_PURE", "1")
        .env("OPENCODE_DISABLE_AUTOUPDATE", "1")
        .env("OPENCODE_DISABLE_MODELS_FETCH", "1")
        .run()
        .exits(0);
    let command = &run.json()["command"]["fullreview"];
    assert!(
        command["description"]
            .as_str()
            .unwrap()
            .contains("Tribunal")
    );
    assert!(
        command["template"]
            .as_str()
            .unwrap()
            .contains("tribunal review $ARGUMENTS")
    );
}
