//! The adapter against a loopback server that plays back a list of answers.

mod networks;
mod parsing;
mod reading;
mod transport;
mod writing;

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

use super::*;
use crate::config::Environment;
use crate::domain::{SetupError, Sha};

const TOKEN: &str = "token-for-tests";
const TIME: &str = "2026-03-01T10:00:00.000+01:00";
const MR: &str = "/api/v4/projects/7/merge_requests/3";

fn env(pairs: &[(&str, &str)]) -> Environment {
    pairs.iter().copied().collect()
}

fn sha(digit: char) -> Sha {
    Sha::parse(&digit.to_string().repeat(40)).unwrap()
}

fn user(id: u64) -> Value {
    json!({"id": id, "username": format!("user{id}")})
}

/// `base` with the fields of `more`.
fn with(mut base: Value, more: Value) -> Value {
    base.as_object_mut()
        .unwrap()
        .extend(more.as_object().unwrap().clone());
    base
}

fn setup_message(error: anyhow::Error) -> String {
    assert!(SetupError::caused(&error), "{error:#}");
    format!("{error:#}")
}

/// The bytes of a response. None at all is a dropped connection.
#[derive(Clone)]
struct Reply(String);

impl Reply {
    fn header(self, name: &str, value: &str) -> Self {
        Self(
            self.0
                .replacen("\r\n", &format!("\r\n{name}: {value}\r\n"), 1),
        )
    }
}

fn reply(status: u16, body: impl ToString) -> Reply {
    let body = body.to_string();
    Reply(format!(
        "HTTP/1.1 {status} X\r\nConnection: close\r\nContent-Length: {}\r\n\r\n{body}",
        body.len()
    ))
}

fn ok(body: Value) -> Reply {
    reply(200, body)
}

fn refusal(status: u16, message: &str) -> Reply {
    reply(status, json!({"message": message}))
}

fn hang_up() -> Reply {
    Reply(String::new())
}

#[derive(Clone)]
struct Received {
    /// The method and the target.
    call: String,
    head: String,
    body: String,
}

struct Server {
    url: String,
    received: Arc<Mutex<Vec<Received>>>,
}

impl Server {
    /// The last reply is repeated.
    async fn playing(replies: impl IntoIterator<Item = Reply>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server = Self {
            url: format!("http://{}", listener.local_addr().unwrap()),
            received: Arc::default(),
        };
        let (received, mut replies) = (server.received.clone(), VecDeque::from_iter(replies));
        tokio::spawn(async move {
            while let Ok((mut stream, _)) = listener.accept().await {
                let request = read_request(&mut stream).await;
                received.lock().unwrap().push(request);
                stream.write_all(replies[0].0.as_bytes()).await.unwrap();
                if replies.len() > 1 {
                    replies.pop_front();
                }
            }
        });
        server
    }

    fn gitlab(&self) -> GitLab {
        let env = env(&[
            ("GITLAB_HOST", &self.url),
            ("TRIBUNAL_GITLAB_TOKEN", TOKEN),
            ("GITLAB_TOKEN", "another"),
        ]);
        let http = crate::io::net::client(&env).unwrap();
        let mut gitlab = GitLab::new(Instance::from_env(&env).unwrap(), &env, http).unwrap();
        gitlab.pause = Duration::ZERO;
        gitlab
    }

    fn api(&self) -> MergeRequestApi {
        self.gitlab().on(7, 3)
    }

    fn calls(&self) -> Vec<String> {
        self.received
            .lock()
            .unwrap()
            .iter()
            .map(|request| request.call.clone())
            .collect()
    }

    fn request(&self, index: usize) -> Received {
        self.received.lock().unwrap()[index].clone()
    }

    fn json(&self, index: usize) -> Value {
        serde_json::from_str(&self.request(index).body).unwrap()
    }
}

async fn read_request(stream: &mut TcpStream) -> Received {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).await.unwrap() > 2 {}
    let length = head
        .lines()
        .find_map(|line| line.strip_prefix("content-length: "));
    let mut body = vec![0; length.map_or(0, |length| length.parse().unwrap())];
    reader.read_exact(&mut body).await.unwrap();
    let call = head.split_once(" HTTP/").unwrap().0.to_owned();
    Received {
        call,
        head,
        body: String::from_utf8(body).unwrap(),
    }
}
