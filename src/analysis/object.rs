//! The kinds that commands work on, and the fields that they read from raw objects.

use std::fmt::Display;

use kube::core::Request;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{error::AnalysisError, text::escape_invisible};
use crate::{
    api::{annotation, label},
    cluster::wire,
    grant::Grant,
    kubernetes::nearest,
    snapshot::Followed,
};

/// A kind of object, and where the API serves it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ApiKind {
    pub api_version: &'static str,
    pub name: &'static str,
    pub plural: &'static str,
}

/// Objects, by kind and name.
pub type ObjectNames = Vec<(ApiKind, String)>;

impl ApiKind {
    pub const POOL: Self = Self::new("allot.dev/v1", "CapacityPool", "capacitypools");
    pub const TENANT: Self = Self::new("allot.dev/v1", "Tenant", "tenants");
    pub const LOAN: Self = Self::new("allot.dev/v1", "Loan", "loans");
    pub const NAMESPACE: Self = Self::new("v1", "Namespace", "namespaces");
    pub const POD: Self = Self::new("v1", "Pod", "pods");
    pub const CLAIM: Self = Self::new("v1", "PersistentVolumeClaim", "persistentvolumeclaims");
    pub const QUOTA: Self = Self::new("v1", "ResourceQuota", "resourcequotas");
    pub const LIMIT_RANGE: Self = Self::new("v1", "LimitRange", "limitranges");

    pub const fn new(api_version: &'static str, name: &'static str, plural: &'static str) -> Self {
        Self {
            api_version,
            name,
            plural,
        }
    }

    /// Its API group, which is empty for Kubernetes' core.
    pub fn group(self) -> &'static str {
        self.api_version
            .split_once('/')
            .map_or("", |(group, _)| group)
    }

    /// An object's name as `kubectl get -o name` prints it.
    pub fn format_name(self, name: &str) -> String {
        let group = self
            .api_version
            .split_once('/')
            .map(|(group, _)| format!(".{group}"))
            .unwrap_or_default();
        format!(
            "{}{group}/{}",
            self.name.to_lowercase(),
            escape_invisible(name)
        )
    }

    /// Reads `KIND NAME…`, which also gives the kind, or `KIND/NAME…` as `-o name` prints it.
    pub fn parse_names(
        words: &[String],
        kinds: &[Self],
    ) -> Result<(Option<Self>, ObjectNames), AnalysisError> {
        if let [kind, names @ ..] = words
            && !kind.contains('/')
        {
            let kind = Self::parse(kind, kinds)?;
            return Ok((
                Some(kind),
                names.iter().map(|name| (kind, name.clone())).collect(),
            ));
        }
        let names = words.iter().map(|word| {
            let (kind, name) = word.split_once('/').ok_or_else(|| {
                AnalysisError::invalid_input(format!("{word:?} is not KIND/NAME"))
            })?;
            Ok((Self::parse(kind, kinds)?, name.to_owned()))
        });
        Ok((None, names.collect::<Result<_, AnalysisError>>()?))
    }

    /// Reads one of `kinds` by any name that kubectl has for it.
    fn parse(word: &str, kinds: &[Self]) -> Result<Self, AnalysisError> {
        let lower = word.to_lowercase();
        let bare = lower.strip_suffix(".allot.dev").unwrap_or(&lower);
        let singular = if bare == "ns" {
            "namespace"
        } else {
            bare.strip_suffix('s').unwrap_or(bare)
        };
        let found = kinds.iter().find(|kind| {
            kind.display_name() == singular || kind.name.eq_ignore_ascii_case(singular)
        });
        found.copied().ok_or_else(|| {
            let words: Vec<_> = kinds.iter().map(|kind| kind.display_name()).collect();
            let hint = format_suggestion(singular, words.iter().map(String::as_str));
            AnalysisError::invalid_input(format!(
                "{word:?} is not one of {}{hint}",
                words.join(", ")
            ))
        })
    }

    /// What people call it.
    pub fn display_name(self) -> String {
        if self == Self::POOL {
            "pool".to_owned()
        } else {
            self.name.to_lowercase()
        }
    }

    /// Says that `name` is not among `others`.
    pub fn describe_missing<'a>(
        self,
        name: &str,
        others: impl IntoIterator<Item = &'a str>,
    ) -> String {
        format!(
            "{} {name:?} does not exist{}",
            self.display_name(),
            format_suggestion(name, others)
        )
    }

    pub fn build_request(self, namespace: Option<&str>) -> Request {
        let root = if self.api_version.contains('/') {
            "apis"
        } else {
            "api"
        };
        let scope = namespace
            .map(|name| format!("namespaces/{name}/"))
            .unwrap_or_default();
        Request::new(format!(
            "/{root}/{}/{scope}{}",
            self.api_version, self.plural
        ))
    }
}

/// An ending for a message about a word that is not among `known`, if one of them is close.
pub fn format_suggestion<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    nearest(word, known)
        .map(|near| format!("; did you mean {near:?}?"))
        .unwrap_or_default()
}

/// What Allotment keeps of one of Kubernetes' own objects.
pub fn project_object<T: Followed + Clone>(json: &impl Display) -> Result<T, AnalysisError> {
    let unreadable = |cause: &dyn Display| {
        AnalysisError::new(format!("cannot read a {}: {cause}", T::KIND.as_str()))
    };
    let object =
        wire::parse_object(T::KIND, &json.to_string()).map_err(|error| unreadable(&error))?;
    T::of(&object)
        .map(|object| T::clone(object))
        .ok_or_else(|| unreadable(&"it is of another kind"))
}

/// The part of an object at `pointer`, which is empty for the whole of it.
pub fn read_part<T: DeserializeOwned>(
    kind: ApiKind,
    object: &Value,
    pointer: &str,
) -> Result<T, AnalysisError> {
    T::deserialize(object.pointer(pointer).unwrap_or(&Value::Null)).map_err(|error| {
        AnalysisError::new(format!(
            "cannot read {} {:?}: {error}",
            kind.name,
            get_name(object)
        ))
    })
}

pub fn get_name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}

/// The tenant of a namespace that has to be an environment.
pub fn get_tenant(namespace: &Value) -> Result<&str, AnalysisError> {
    namespace["metadata"]["labels"][label::TENANT]
        .as_str()
        .ok_or_else(|| {
            let name = get_name(namespace);
            AnalysisError::new(format!(
                "{name} belongs to no tenant: bring it in with `allot adopt {name} --tenant TENANT`"
            ))
        })
}

/// The grant of an environment that has to have one.
pub fn parse_grant(namespace: &Value) -> Result<Grant, AnalysisError> {
    let text = namespace["metadata"]["annotations"][annotation::GRANT]
        .as_str()
        .unwrap_or_default();
    serde_json::from_str(text).map_err(|_| {
        let name = get_name(namespace);
        AnalysisError::new(format!(
            "{name} has no grant yet: `allot status -n {name}` says why"
        ))
    })
}
