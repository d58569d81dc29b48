//! From an object's JSON to what Allotment keeps of it. Other fields are skipped, not built.
//!
//! Whatever the API server can store can be read: a value that makes no sense becomes a state of
//! that one object, and an amount that cannot be read is never taken for zero.

use std::{collections::BTreeMap, sync::Arc};

use jiff::Timestamp;
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, value::RawValue};
use smol_str::SmolStr;

use crate::{
    api::{MANAGED_NAME, annotation},
    environment::{Limits, Namespace, Pending},
    grant::Ask,
    kubernetes::{ResourceList, ResourceName, or_default},
    ledger::{
        Account, AccountId, DeviceClass, Identity, Loan, Node, OverrideAnnotation, ResourceSlice,
        Stamp,
    },
    quantity::Quantity,
    quota::{Allocation, ManagedObjectMeta, ManagedQuota},
    snapshot::{Kind, Object, rbac::Rbac},
};

/// More bytes than Allotment writes in `allot.dev/blocked`, which goes into a Tenant's status.
const MAX_BLOCKED_BYTES: usize = 8 << 10;

/// An object's `metadata`, with Allotment's own labels and annotations only.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[expect(missing_docs, reason = "they are Kubernetes' fields")]
pub struct Metadata {
    pub name: SmolStr,
    pub generate_name: SmolStr,
    pub namespace: SmolStr,
    pub uid: SmolStr,
    pub resource_version: SmolStr,
    pub generation: i64,
    pub creation_timestamp: Option<Timestamp>,
    pub deletion_timestamp: Option<Timestamp>,
    pub finalizers: Option<Vec<IgnoredAny>>,
    /// `None` if the object has no labels at all, which a patch must know.
    pub labels: Option<Labels>,
    /// `None` if the object has no annotations at all.
    pub annotations: Option<Annotations>,
}

/// The labels in [`crate::api::label`], and Pod Security's.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[expect(missing_docs, reason = "`api::label` describes them")]
pub struct Labels {
    #[serde(rename = "allot.dev/tenant")]
    pub tenant: Option<SmolStr>,
    #[serde(rename = "allot.dev/profile")]
    pub profile: Option<SmolStr>,
    #[serde(rename = "allot.dev/pending")]
    pub pending: Option<SmolStr>,
    #[serde(rename = "allot.dev/elastic")]
    pub elastic: Option<SmolStr>,
    #[serde(rename = "allot.dev/ended")]
    pub ended: Option<SmolStr>,
    #[serde(rename = "allot.dev/owners-withheld")]
    pub owners_withheld: Option<SmolStr>,
    #[serde(rename = "pod-security.kubernetes.io/enforce")]
    pub pod_security: Option<SmolStr>,
}

/// The annotations in [`crate::api::annotation`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[expect(missing_docs, reason = "`api::annotation` describes them")]
pub struct Annotations {
    #[serde(rename = "allot.dev/quota")]
    pub quota: Option<SmolStr>,
    #[serde(rename = "allot.dev/limit-range")]
    pub limit_range: Option<SmolStr>,
    #[serde(rename = "allot.dev/grant")]
    pub grant: Option<SmolStr>,
    #[serde(rename = "allot.dev/status")]
    pub status: Option<SmolStr>,
    #[serde(rename = "allot.dev/namespace-uid")]
    pub namespace_uid: Option<SmolStr>,
    #[serde(rename = "allot.dev/root")]
    pub root: Option<SmolStr>,
    #[serde(rename = "allot.dev/amended")]
    pub amended: Option<SmolStr>,
    #[serde(rename = "allot.dev/override")]
    pub override_reason: Option<SmolStr>,
    #[serde(rename = "allot.dev/payer")]
    pub payer: Option<SmolStr>,
    #[serde(rename = "allot.dev/stamp")]
    pub stamp: Option<SmolStr>,
    #[serde(rename = "allot.dev/loans")]
    pub loans: Option<SmolStr>,
    #[serde(rename = "allot.dev/previous-ends")]
    pub previous_ends: Option<SmolStr>,
    #[serde(rename = "allot.dev/suspended")]
    pub suspended: Option<SmolStr>,
    #[serde(rename = "allot.dev/blocked")]
    pub blocked: Option<SmolStr>,
}

/// Any object, with its spec and status read as `S` and `T`.
#[derive(Debug, Default, Deserialize)]
#[serde(bound = "S: Deserialize<'de> + Default, T: Deserialize<'de> + Default")]
#[expect(missing_docs, reason = "they are Kubernetes' fields")]
pub struct Parts<S = IgnoredAny, T = IgnoredAny> {
    #[serde(default, deserialize_with = "or_default")]
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    pub spec: S,
    #[serde(default, deserialize_with = "or_default")]
    pub status: T,
}

impl Metadata {
    /// Reads the metadata of any object.
    pub fn of(json: &str) -> Result<Self, serde_json::Error> {
        serde_json::from_str(json).map(|parts: Parts| parts.metadata)
    }

    /// Its `resourceVersion`; 0 if it was never stored.
    pub fn version(&self) -> u64 {
        self.resource_version.parse().unwrap_or_default()
    }

    /// Its labels.
    pub fn labels(&self) -> Labels {
        self.labels.clone().unwrap_or_default()
    }

    /// Its annotations.
    pub fn annotations(&self) -> Annotations {
        self.annotations.clone().unwrap_or_default()
    }

    /// The profile and the ask of a namespace.
    pub fn ask(&self) -> Ask {
        let Annotations {
            quota, limit_range, ..
        } = self.annotations();
        Ask {
            profile: self.labels().profile,
            quota,
            limit_range,
        }
    }

    /// A namespace is all metadata.
    pub fn namespace(&self) -> Namespace {
        let Labels {
            tenant,
            pending,
            elastic,
            owners_withheld,
            pod_security,
            ..
        } = self.labels();
        Namespace {
            id: self.identity(),
            tenant,
            ask: self.ask(),
            grant: self
                .annotations()
                .grant
                .and_then(|grant| serde_json::from_str(&grant).ok()),
            pending: pending.map(|value| {
                if value == Pending::New.as_str() {
                    Pending::New
                } else {
                    Pending::Joining
                }
            }),
            has_elastic_label: elastic.as_deref() == Some("true"),
            has_pod_security_label: pod_security.is_some(),
            owners_withheld: owners_withheld.is_some(),
            deleting: self.deletion_timestamp.is_some(),
            status: self
                .annotations()
                .status
                .and_then(|status| serde_json::from_str(&status).ok())
                .map(Arc::new),
        }
    }

    fn identity(&self) -> Identity {
        let created = self.creation_timestamp.unwrap_or_default();
        Identity {
            name: self.name.clone(),
            uid: self.uid.clone(),
            version: self.version(),
            created,
        }
    }

    fn to_managed_meta(&self) -> ManagedObjectMeta {
        let Annotations {
            payer,
            namespace_uid,
            root,
            amended,
            override_reason: overridden,
            ..
        } = self.annotations();
        ManagedObjectMeta {
            namespace: self.namespace.clone(),
            name: self.name.clone(),
            version: self.version(),
            payer,
            namespace_uid,
            root,
            amended,
            overridden,
            deleting: self.deletion_timestamp.is_some(),
        }
    }
}

/// A ResourceQuota's spec or status.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QuotaPart<'a> {
    #[serde(borrow)]
    hard: Option<Amounts<'a>>,
    #[serde(borrow)]
    used: Option<Amounts<'a>>,
    scopes: Option<Vec<IgnoredAny>>,
    scope_selector: Option<ScopeSelector>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ScopeSelector {
    match_expressions: Option<Vec<IgnoredAny>>,
}

type Amounts<'a> = BTreeMap<SmolStr, &'a RawValue>;

fn parse_amounts(amounts: Option<&Amounts<'_>>) -> ResourceList {
    let amount =
        |raw: &RawValue| serde_json::from_str(raw.get()).unwrap_or(Quantity::from(i64::MAX));
    amounts
        .into_iter()
        .flatten()
        .map(|(name, raw)| (ResourceName::verbatim(name), amount(raw)))
        .collect()
}

/// A write compares the stamp as text, so only the canonical text is one.
fn parse_stamp(text: &str) -> Option<Stamp> {
    text.parse()
        .ok()
        .filter(|stamp: &Stamp| stamp.to_string() == text)
}

/// Reads a ResourceQuota.
pub fn parse_quota(json: &str) -> Result<ManagedQuota, serde_json::Error> {
    let Parts::<QuotaPart<'_>, QuotaPart<'_>> {
        metadata,
        spec,
        status,
    } = serde_json::from_str(json)?;
    let selectors = spec
        .scope_selector
        .and_then(|selector| selector.match_expressions);
    let annotations = metadata.annotations();
    let mut quota = ManagedQuota {
        meta: metadata.to_managed_meta(),
        uid: metadata.uid.parse().unwrap_or_default(),
        stamp: annotations.stamp.as_deref().and_then(parse_stamp),
        hard: parse_amounts(spec.hard.as_ref()),
        enforced: parse_amounts(status.hard.as_ref()),
        used: parse_amounts(status.used.as_ref()).without_zeros(),
        scoped: [spec.scopes, selectors]
            .iter()
            .flatten()
            .any(|scopes| !scopes.is_empty()),
        ..ManagedQuota::default()
    };
    if quota.meta.name != MANAGED_NAME || quota.meta.payer.is_none() {
        return Ok(quota);
    }
    quota.blocked = annotations
        .blocked
        .filter(|it| it.len() <= MAX_BLOCKED_BYTES)
        .and_then(|it| serde_json::from_str(&it).ok())
        .map(Arc::new);
    // Without an annotation that can be read, the payer bears all of it.
    let loans: Option<Vec<Allocation>> = annotations
        .loans
        .and_then(|it| serde_json::from_str(&it).ok());
    let suspended = annotations
        .suspended
        .and_then(|it| serde_json::from_str(&it).ok());
    Ok(quota.with_annotations(&loans.unwrap_or_default(), suspended))
}

/// Reads a LimitRange.
pub fn parse_limit_range(json: &str) -> Result<Limits, serde_json::Error> {
    #[derive(Default, Deserialize)]
    struct Spec<'a> {
        #[serde(borrow)]
        limits: Option<&'a RawValue>,
    }
    let Parts::<Spec<'_>> { metadata, spec, .. } = serde_json::from_str(json)?;
    let items = spec.limits.map_or_else(
        || Some(<_>::default()),
        |raw| serde_json::from_str(raw.get()).ok(),
    );
    Ok(Limits {
        meta: metadata.to_managed_meta(),
        items,
    })
}

/// Reads a Tenant or a CapacityPool. `kind` is the variant of [`AccountId`] for it.
pub fn parse_account(
    kind: fn(SmolStr) -> AccountId,
    json: &str,
) -> Result<Account, serde_json::Error> {
    let Parts::<Value, Value> {
        metadata,
        spec,
        status,
    } = serde_json::from_str(json)?;
    let mut account = Account::decode(
        kind(metadata.name.clone()),
        metadata.identity(),
        metadata.generation,
        &spec,
        &status,
    );
    account.deleting = metadata.deletion_timestamp.is_some();
    if let Some(reason) = metadata.annotations().override_reason {
        account.overridden = Some(OverrideAnnotation::new(
            &reason,
            override_set_by(&serde_json::from_str(json)?),
        ));
    }
    Ok(account)
}

/// Reads a Loan.
pub fn parse_loan(json: &str) -> Result<Loan, serde_json::Error> {
    let Parts::<Value, Value> {
        metadata,
        spec,
        status,
    } = serde_json::from_str(json)?;
    Ok(Loan {
        deleting: metadata.deletion_timestamp.is_some(),
        has_ended_label: metadata.labels().ended.is_some(),
        ..Loan::read(metadata.identity(), metadata.generation, &spec, &status)
    })
}

/// The earliest of the last writes of those who manage the annotation `allot.dev/override`.
fn override_set_by(object: &Value) -> Option<Timestamp> {
    let field = format!("f:{}", annotation::OVERRIDE);
    let managers = object["metadata"]["managedFields"].as_array()?;
    let owners = managers
        .iter()
        .filter(|it| it["fieldsV1"]["f:metadata"]["f:annotations"][&field].is_object());
    owners
        .filter_map(|owner| owner["time"].as_str()?.parse().ok())
        .min()
}

/// Reads an object of any kind that Allotment follows.
pub fn parse_object(kind: Kind, json: &str) -> Result<Object, serde_json::Error> {
    Ok(match kind {
        Kind::Tenant => parse_account(AccountId::Tenant, json)?.into(),
        Kind::CapacityPool => parse_account(AccountId::Pool, json)?.into(),
        Kind::Loan => parse_loan(json)?.into(),
        Kind::Namespace => Metadata::of(json)?.namespace().into(),
        Kind::ResourceQuota => parse_quota(json)?.into(),
        Kind::LimitRange => parse_limit_range(json)?.into(),
        Kind::Node => serde_json::from_str::<Node>(json)?.into(),
        Kind::DeviceClass => serde_json::from_str::<DeviceClass>(json)?.into(),
        Kind::ResourceSlice => serde_json::from_str::<ResourceSlice>(json)?.into(),
        Kind::Event => return Err(serde::de::Error::custom("nothing is kept of an Event")),
        Kind::ClusterRole | Kind::ClusterRoleBinding | Kind::RoleBinding => {
            Rbac::read(kind, json)?.into()
        }
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{api::label, kubernetes::pod_security::ENFORCE_LABEL, ledger::LedgerDecodeStatus};

    #[test]
    fn the_labels_and_annotations_are_the_apis() {
        let labels = json!({
            label::TENANT: "t", label::PROFILE: "p", label::PENDING: "new", label::ELASTIC: "true",
            label::ENDED: "true", label::OWNERS_WITHHELD: "true", ENFORCE_LABEL: "baseline",
        });
        let annotations = json!({
            annotation::QUOTA: "q", annotation::LIMIT_RANGE: "l", annotation::GRANT: "g",
            annotation::OVERRIDE: "o",
            annotation::STATUS: "s", annotation::NAMESPACE_UID: "u", annotation::AMENDED: "a",
            annotation::PAYER: "t", annotation::ROOT: "r", annotation::STAMP: "1",
            annotation::LOANS: "[]", annotation::SUSPENDED: "{}",
            annotation::BLOCKED: "{}", annotation::PREVIOUS_ENDS: "",
        });
        let metadata = Metadata::of(
            &json!({"metadata": {"labels": labels, "annotations": annotations}}).to_string(),
        );
        assert!(
            !format!(
                "{:?} {:?}",
                metadata.as_ref().unwrap().labels,
                metadata.as_ref().unwrap().annotations
            )
            .contains("None")
        );
    }

    #[test]
    fn an_amount_that_cannot_be_read_counts_as_the_most_there_is() {
        let quota =
            parse_quota(r#"{"spec": {"hard": {"pods": "1e4294967297", "limits.cpu": "2"}}}"#)
                .unwrap();
        assert_eq!(
            quota.hard.to_string(),
            format!("limits.cpu=2,pods={}", i64::MAX)
        );
    }

    #[test]
    fn a_tenant_with_any_spec_and_status_can_be_read() {
        let json = r#"{"metadata": {"name": "a"}, "spec": {"budget": 7}, "status": {"claims": {"version": 1}, "left": 1}}"#;
        let tenant = parse_account(AccountId::Tenant, json).unwrap();
        assert!(tenant.spec.is_err() && tenant.ledger().is_none());
        assert!(matches!(tenant.readability, LedgerDecodeStatus::Damaged(_)));
    }
}
