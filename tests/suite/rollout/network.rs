//! Sub-paths, private certificate authorities and redirects.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::json;

use super::says;
use crate::rig::gitlab::Fault;
use crate::rig::model::submit;
use crate::rig::sample::{self, Size};
use crate::rig::server::{Reply, Stub};

/// Node.js is there to install OpenCode, and saves the tests a TLS server of their own.
const FORWARDER: &str = "
const { readFileSync } = require('fs');
const identity = { key: readFileSync('server.key'), cert: readFileSync('server.pem') };
const server = require('tls').createServer(identity, (outer) => {
  const inner = require('net').connect(Number(process.argv[1]), '127.0.0.1');
  require('stream').pipeline(outer, inner, outer, () => {});
});
server.listen(0, '127.0.0.1', () => console.log(String(server.address().port)));
";

/// Serves one of the rig's servers over TLS.
struct TlsFront {
    url: String,
    child: Child,
}

impl TlsFront {
    fn start(certificates: &Path, plain: &str) -> Self {
        let plain = url::Url::parse(plain).unwrap();
        let mut child = Command::new("node")
            .args(["-e", FORWARDER, &plain.port().unwrap().to_string()])
            .current_dir(certificates)
            .stdout(Stdio::piped())
            .spawn()
            .expect("node is on PATH");
        let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
        let port = lines.next().unwrap().unwrap();
        let url = format!(
            "https://127.0.0.1:{port}{}",
            plain.path().trim_end_matches('/')
        );
        Self { url, child }
    }
}

impl Drop for TlsFront {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

fn issue_certificates(folder: &Path) {
    for particulars in [
        "-subj /CN=studio -out authority.pem -keyout authority.key",
        "-subj /CN=server -out server.pem -keyout server.key -CA authority.pem -CAkey authority.key \
         -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1",
    ] {
        let made = Command::new("openssl")
            .args([
                "req", "-x509", "-noenc", "-days", "1", "-newkey", "rsa:2048",
            ])
            .args(particulars.split_whitespace())
            .current_dir(folder)
            .output()
            .expect("openssl is on PATH");
        assert!(made.status.success(), "{made:?}");
    }
}

#[test]
fn a_private_authority_serves_the_api_git_and_the_provider_under_a_sub_path() {
    let world = crate::world_under("/tools/gitlab");
    let mr = sample::open(&world.project, Size::Trivial);
    let folder = world.new_folder("certificates");
    issue_certificates(&folder);
    let gitlab = TlsFront::start(&folder, &world.gitlab.url);
    let provider = TlsFront::start(&folder, &world.model.url);
    let config = world.config().replace(&world.model.url, &provider.url);
    let url = mr.url.replace(&world.gitlab.url, &gitlab.url);
    let job = |command| {
        let job = world
            .tribunal(&[command, &url])
            .env("GITLAB_HOST", &gitlab.url);
        job.env("TRIBUNAL_CONFIG", world.write("operator.toml", &config))
    };
    let run = job("review").run().exits(2);
    says(&run, &["is not trusted", "CI_SERVER_TLS_CA_FILE"]);
    assert!(run.gitlab_calls.is_empty());

    let authority = folder.join("authority.pem");
    job("plan").env("SSL_CERT_FILE", &authority).run().exits(0);
    let answer = submit([sample::traversal()]);
    world.model.script("general", [answer]);
    let review = job("review").arg("--post");
    review
        .env("CI_SERVER_TLS_CA_FILE", &authority)
        .run()
        .exits(1);
    assert_eq!(
        mr.thread(&sample::traversal().title).lines(),
        (None, Some(9))
    );
}

#[test]
fn no_credential_follows_a_redirect_to_another_server() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    let elsewhere = Stub::start(Reply::json(200, json!({})));
    let redirect = Reply::bytes(307, "").with_header("location", &elsewhere.url);
    for route in ["GET /user$", "GET .*/info/refs"] {
        let fault = Fault::on(route).always().reply(redirect.clone());
        world.gitlab.inject(fault);
        let run = world.tribunal(&["plan", &mr.url]).run().exits(2);
        says(&run, &["redirect", "GITLAB_HOST"]);
        world.gitlab.clear_faults();
    }

    let provider = Stub::start(redirect);
    let config = world.config().replace(&world.model.url, &provider.url);
    let doctor = world
        .tribunal(&["doctor"])
        .env("TRIBUNAL_OPENCODE", "missing/opencode");
    let run = doctor.env("TRIBUNAL_CONFIG", world.write("operator.toml", config));
    says(
        &run.run().exits(2),
        &["rig redirects elsewhere", "base_url"],
    );
    assert!(!provider.requests().is_empty() && elsewhere.requests().is_empty());
}

#[test]
fn where_git_is_only_allowed_over_ssh_a_job_fetches_with_its_own_token() {
    let world = crate::world();
    let mr = sample::open(&world.project, Size::Trivial);
    world
        .project
        .commit([("README.md", "The job's checkout lacks this commit.\n")]);
    world.gitlab.edit(|state| state.ssh_only = true);
    let run = world
        .pipeline(&mr, &mr.head(), 1)
        .arg("plan")
        .run()
        .exits(0);
    assert!(run.gitlab_calls.iter().any(|call| call.status == 403));
    says(&run, &[sample::PATH]);
    says(
        &world.tribunal(&["plan", &mr.url]).run().exits(2),
        &["only over SSH"],
    );
}
