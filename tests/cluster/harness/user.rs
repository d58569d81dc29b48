//! Someone who talks to the API server: directly, or through kubectl, helm or allot.
//!
//! Direct calls are quick, are never retried, and return the code, message and warnings. They take
//! an object as YAML text or as a `json!` value, and a path without its API group: `tenants/a`,
//! `namespaces/a/resourcequotas/allot`. A path that starts with `/` is used as it is.

use std::{
    fmt::Display,
    path::{Path, PathBuf},
    process::Command,
};

use http_body_util::BodyExt;
use hyper::{Method, Request, header};
use kube::{
    Client, Config,
    config::{KubeConfigOptions, Kubeconfig},
    core::{ApiResource, GroupVersionKind, TypeMeta},
};
use serde_json::Value;

use super::{Output, block_on, repository, run, tool};

/// An identity at one API server.
#[derive(Clone)]
pub struct User {
    kubeconfig: PathBuf,
    client: Client,
    /// `--as` and `--as-group`, for commands.
    flags: Vec<String>,
    dry_run: bool,
}

impl User {
    pub(super) fn new(kubeconfig: PathBuf) -> Self {
        Self {
            client: connect(&kubeconfig, |_| ()),
            kubeconfig,
            flags: Vec::new(),
            dry_run: false,
        }
    }

    /// Acts as another user, in these groups.
    pub fn impersonate(&self, name: &str, groups: &[&str]) -> Self {
        let client = connect(&self.kubeconfig, |config| {
            config.auth_info.impersonate = Some(name.to_owned());
            config.auth_info.impersonate_groups =
                Some(groups.iter().map(ToString::to_string).collect());
        });
        let groups = groups.iter().map(|group| format!("--as-group={group}"));
        Self {
            client,
            flags: groups.chain([format!("--as={name}")]).collect(),
            ..self.clone()
        }
    }

    /// The same user, whose direct writes are dry runs.
    pub fn dry_run(&self) -> Self {
        Self {
            dry_run: true,
            ..self.clone()
        }
    }

    /// A client that does not retry, for use inside [`block_on`].
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    pub fn get(&self, path: &str) -> Reply {
        self.send(Method::GET, path, "application/json", String::new())
    }

    pub fn delete(&self, path: &str) -> Reply {
        self.send(Method::DELETE, path, "application/json", String::new())
    }

    pub fn post(&self, path: &str, body: impl Display) -> Reply {
        self.send(Method::POST, path, "application/yaml", body.to_string())
    }

    pub fn put(&self, path: &str, body: impl Display) -> Reply {
        self.send(Method::PUT, path, "application/yaml", body.to_string())
    }

    /// A JSON merge patch, in which `null` removes a field.
    pub fn patch(&self, path: &str, change: impl Display) -> Reply {
        self.send(
            Method::PATCH,
            path,
            "application/merge-patch+json",
            parse(change).to_string(),
        )
    }

    /// Creates one object.
    pub fn create(&self, object: impl Display) -> Reply {
        let object = parse(object);
        self.send(
            Method::POST,
            &collection(&object),
            "application/json",
            object.to_string(),
        )
    }

    /// Creates or updates one object by server-side apply. For a file of several, use
    /// [`Self::kubectl_with`].
    pub fn apply(&self, object: impl Display) -> Reply {
        let object = parse(object);
        let name = object["metadata"]["name"]
            .as_str()
            .expect("the object has a name");
        let path = format!(
            "{}/{name}?fieldManager=test&force=true",
            collection(&object)
        );
        self.send(
            Method::PATCH,
            &path,
            "application/apply-patch+yaml",
            object.to_string(),
        )
    }

    fn send(&self, method: Method, path: &str, content_type: &str, body: String) -> Reply {
        let mut uri = qualify(path);
        if self.dry_run && method != Method::GET {
            uri += if uri.contains('?') {
                "&dryRun=All"
            } else {
                "?dryRun=All"
            };
        }
        let request = Request::builder()
            .method(method)
            .uri(uri)
            .header(header::CONTENT_TYPE, content_type);
        let request = request.body(body.into_bytes().into()).unwrap();
        let reply = block_on(async {
            let (head, body) = self.client.send(request).await?.into_parts();
            Ok::<_, kube::Error>(Reply::new(&head, &body.collect().await?.to_bytes()))
        });
        reply.unwrap_or_else(|error| Reply {
            message: error.to_string(),
            ..Reply::default()
        })
    }

    /// Runs kubectl in the repository's root. `line` is split as a shell would, so it may hold
    /// quotes.
    pub fn kubectl(&self, line: &str) -> Output {
        self.kubectl_with(line, "")
    }

    /// Runs kubectl with `input` on standard input, for `apply -f -`.
    pub fn kubectl_with(&self, line: &str, input: &str) -> Output {
        run(&mut self.command(&tool("kubectl"), line), input)
    }

    pub fn helm(&self, line: &str) -> Output {
        run(&mut self.command(&tool("helm"), line), "")
    }

    pub fn allot(&self, line: &str) -> Output {
        self.allot_with(line, "")
    }

    pub fn allot_with(&self, line: &str, input: &str) -> Output {
        run(
            &mut self.command(&Command::new(env!("CARGO_BIN_EXE_allot")), line),
            input,
        )
    }

    fn command(&self, program: &Command, line: &str) -> Command {
        let mut shell = Command::new("sh");
        shell
            .arg("-fc")
            .arg(format!(r#"exec "$0" {line} "$@""#))
            .arg(program.get_program())
            .args(&self.flags);
        // kubectl and helm keep caches in the home folder.
        shell
            .env("HOME", self.kubeconfig.parent().unwrap())
            .env("KUBECONFIG", &self.kubeconfig);
        shell.current_dir(repository(""));
        shell
    }
}

fn connect(kubeconfig: &Path, adjust: impl FnOnce(&mut Config)) -> Client {
    block_on(async {
        let file = Kubeconfig::read_from(kubeconfig).unwrap();
        let mut config = Config::from_custom_kubeconfig(file, &KubeConfigOptions::default())
            .await
            .unwrap();
        config.default_retry = false;
        config.proxy_url = None;
        adjust(&mut config);
        Client::try_from(config).unwrap()
    })
}

fn parse(object: impl Display) -> Value {
    let text = object.to_string();
    serde_json::from_str(&text)
        .or_else(|_| serde_saphyr::from_str(&text))
        .unwrap_or_else(|error| panic!("{error} in:\n{text}"))
}

/// The full path at which objects like this one are created.
fn collection(object: &Value) -> String {
    let types: TypeMeta =
        serde_json::from_value(object.clone()).expect("the object has an apiVersion and a kind");
    let resource = ApiResource::from_gvk(&GroupVersionKind::try_from(types).unwrap());
    let root = if resource.group.is_empty() {
        "api"
    } else {
        "apis"
    };
    let namespace = object["metadata"]["namespace"]
        .as_str()
        .map(|name| format!("namespaces/{name}/"));
    format!(
        "/{root}/{}/{}{}",
        resource.api_version,
        namespace.unwrap_or_default(),
        resource.plural
    )
}

fn qualify(path: &str) -> String {
    let segments: Vec<_> = path.split('?').next().unwrap().split('/').collect();
    let (["namespaces", _, resource, ..] | [resource, ..]) = segments[..] else {
        unreachable!("split yields one")
    };
    let group = match resource {
        "" => return path.to_owned(),
        "tenants" | "capacitypools" | "loans" => "allot.dev",
        "deployments" | "replicasets" | "statefulsets" | "daemonsets" => "apps",
        "jobs" | "cronjobs" => "batch",
        "roles" | "rolebindings" | "clusterroles" | "clusterrolebindings" => {
            "rbac.authorization.k8s.io"
        }
        _ if resource.starts_with("validating") || resource.starts_with("mutating") => {
            "admissionregistration.k8s.io"
        }
        _ => return format!("/api/v1/{path}"),
    };
    format!("/apis/{group}/v1/{path}")
}

/// The API server's answer.
#[derive(Debug, Default)]
#[must_use = "assert the outcome"]
pub struct Reply {
    /// The HTTP status, or 0 if the API server was not reached.
    pub code: u16,
    /// Why the request failed; empty if it did not.
    pub message: String,
    pub warnings: Vec<String>,
    /// The object, or the Status of a failure. A body that is not JSON is a string.
    pub object: Value,
}

impl Reply {
    fn new(head: &hyper::http::response::Parts, body: &[u8]) -> Self {
        let object = serde_json::from_slice(body)
            .unwrap_or_else(|_| Value::from(String::from_utf8_lossy(body)));
        // A header reads `299 - "text"`, quoted as JSON would quote it.
        let warnings = head.headers.get_all(header::WARNING).iter();
        let warnings = warnings
            .map(|value| serde_json::from_slice(&value.as_bytes()["299 - ".len()..]).unwrap());
        let message = object["message"].as_str().unwrap_or_default().to_owned();
        Self {
            code: head.status.as_u16(),
            message,
            warnings: warnings.collect(),
            object,
        }
    }

    pub fn is_ok(&self) -> bool {
        (200..300).contains(&self.code)
    }

    /// Asserts success, and returns the object.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!(
            self.is_ok(),
            "expected success, got {}: {}",
            self.code,
            self.message
        );
        self.object
    }

    /// Asserts success with a warning that holds `words`, and returns the object.
    #[track_caller]
    pub fn warns(self, words: &str) -> Value {
        let (warnings, object) = (self.warnings.clone(), self.ok());
        assert!(
            warnings.iter().any(|warning| warning.contains(words)),
            "no warning has {words:?}: {warnings:#?}"
        );
        object
    }

    /// Asserts a refusal with this code and a message that holds `words`, and returns the message.
    #[track_caller]
    pub fn refused(self, code: u16, words: &str) -> String {
        self.try_refused(code, words)
            .unwrap_or_else(|got| panic!("expected {code} with {words:?}, got {got}"))
    }

    /// Whether the API server gave up on a webhook.
    pub fn timed_out(&self) -> bool {
        self.message.ends_with("context deadline exceeded")
    }

    /// [`Self::ok`] for use in `wait_until`.
    pub fn try_ok(self) -> Result<Value, String> {
        if self.is_ok() {
            Ok(self.object)
        } else {
            Err(format!("{}: {}", self.code, self.message))
        }
    }

    /// [`Self::refused`] for use in `wait_until`.
    pub fn try_refused(self, code: u16, words: &str) -> Result<String, String> {
        let expected = self.code == code && self.message.contains(words);
        if expected {
            Ok(self.message)
        } else {
            Err(format!("{}: {}", self.code, self.message))
        }
    }
}
