//! Endpoints that the `gitlab` crate lacks.

use std::borrow::Cow;
use std::fmt::Debug;

use ::gitlab::api::{BodyError, Endpoint, JsonParams};
use http::Method;
use serde_json::Value;

/// A path under `/api/v4/`, with its segments already escaped, and a JSON body.
pub(super) struct Custom {
    method: Method,
    path: String,
    body: Option<Value>,
}

impl Custom {
    pub fn new(method: Method, path: String) -> Self {
        Self {
            method,
            path,
            body: None,
        }
    }

    pub fn get(path: String) -> Self {
        Self::new(Method::GET, path)
    }

    pub fn post(path: String) -> Self {
        Self::new(Method::POST, path)
    }

    /// The page that holds only the item with this number, counted from 1. The path must have a query already.
    pub fn item(&self, number: usize) -> Self {
        Self::get(format!("{}&per_page=1&page={number}", self.path))
    }

    pub fn json(mut self, body: Value) -> Self {
        self.body = Some(body);
        self
    }
}

impl Endpoint for Custom {
    fn method(&self) -> Method {
        self.method.clone()
    }

    fn endpoint(&self) -> Cow<'static, str> {
        self.path.clone().into()
    }

    fn body(&self) -> Result<Option<(&'static str, Vec<u8>)>, BodyError> {
        self.body.as_ref().map_or(Ok(None), JsonParams::into_body)
    }
}

/// The endpoint from one of the crate's builders.
pub(super) fn built<E>(endpoint: Result<E, impl Debug>) -> E {
    endpoint.expect("a builder fails only when its caller leaves out a required field")
}
