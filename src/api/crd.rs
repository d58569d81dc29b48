//! The CustomResourceDefinitions, generated from the types. A test keeps the chart's copies equal
//! to them.

use k8s_openapi::apiextensions_apiserver::pkg::apis::apiextensions::v1::{
    CustomResourceColumnDefinition, CustomResourceDefinition, JSON, JSONSchemaProps,
    JSONSchemaPropsOrArray,
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::CustomResourceExt;
use schemars::{Schema, SchemaGenerator, json_schema};

use super::{CapacityPool, Loan, Tenant};

/// The CustomResourceDefinitions of [`Tenant`], [`CapacityPool`] and [`Loan`], in that order, as the
/// chart installs them.
pub fn crds() -> [CustomResourceDefinition; 3] {
    let ready = condition("Ready");
    let age = column("Age", "date", ".metadata.creationTimestamp");

    let mut tenant = amount_columns(&["budget", "allocated", "left"]);
    tenant.extend([
        column("Envs", "integer", ".status.environmentCount"),
        ready.clone(),
    ]);
    tenant.extend(amount_columns(&["extra", "borrowed"]).into_iter().map(wide));
    tenant.extend([
        wide(condition("Overdrawn")),
        wide(column("Pool", "string", ".spec.poolName")),
        wide(column("Parent", "string", ".spec.parentName")),
        wide(column("Suspended-By", "string", ".status.suspension.by")),
        age.clone(),
    ]);

    let mut pool = amount_columns(&["capacity", "allocated", "left"]);
    pool.extend([
        column("Nodes", "integer", ".status.nodes.counted"),
        ready,
        wide(condition("Overdrawn")),
    ]);
    pool.push(wide(column(
        "Cordoned",
        "integer",
        ".status.nodes.cordoned",
    )));
    pool.extend([
        wide(column("Not-Ready", "integer", ".status.nodes.notReady")),
        age.clone(),
    ]);

    // A column of the type `date` cannot show a time to come.
    let loan = [
        column("Environment", "string", ".spec.namespace"),
        column("Lender", "string", ".spec.lender.name"),
        column("Amounts", "string", ".spec.amounts"),
        column("State", "string", ".status.state"),
        wide(column("Start", "string", ".spec.start")),
        column("End", "string", ".spec.end"),
        wide(column("Outstanding", "string", ".status.outstanding")),
        wide(column("Reason", "string", ".spec.reason")),
        age,
    ];

    [
        finish(Tenant::crd(), &tenant),
        finish(CapacityPool::crd(), &pool),
        finish(Loan::crd(), &loan),
    ]
}

fn finish(
    mut crd: CustomResourceDefinition,
    columns: &[CustomResourceColumnDefinition],
) -> CustomResourceDefinition {
    for version in &mut crd.spec.versions {
        version.additional_printer_columns = Some(columns.to_vec());
        if let Some(schema) = version
            .schema
            .as_mut()
            .and_then(|schema| schema.open_api_v3_schema.as_mut())
        {
            unwrap_descriptions(schema);
            // Where every field is optional, the spec may be left out. The API server fills one in
            // for typed clients.
            if let Some(spec) = schema
                .properties
                .as_mut()
                .and_then(|properties| properties.get_mut("spec"))
                && spec.required.is_none()
            {
                spec.default = Some(JSON(serde_json::json!({})));
                schema.required = None;
            }
            // A status is written whole. Tracking who manages each of its fields would add a fifth
            // to every write.
            if let Some(status) = schema
                .properties
                .as_mut()
                .and_then(|properties| properties.get_mut("status"))
            {
                status.x_kubernetes_map_type = Some("atomic".to_owned());
                // Flux takes an object that has no observedGeneration for ready.
                status.default = Some(JSON(serde_json::json!({"observedGeneration": -1})));
            }
        }
    }
    crd
}

/// These fields of the status, for cpu and memory.
fn amount_columns(fields: &[&str]) -> Vec<CustomResourceColumnDefinition> {
    let mut columns = Vec::new();
    for (title, resource) in [("CPU", "cpu"), ("Mem", "memory")] {
        for field in fields {
            // A column shows the first match, so an account that budgets only requests shows those.
            let path = format!(r".status.{field}['limits\.{resource}','requests\.{resource}']");
            columns.push(CustomResourceColumnDefinition {
                description: Some(format!(
                    "limits.{resource} in status.{field}, or else requests.{resource}"
                )),
                ..column(&format!("{title}-{field}"), "string", &path)
            });
        }
    }
    columns
}

fn condition(name: &str) -> CustomResourceColumnDefinition {
    column(
        name,
        "string",
        &format!(r#".status.conditions[?(@.type=="{name}")].status"#),
    )
}

fn column(name: &str, type_: &str, path: &str) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition {
        name: name.to_owned(),
        type_: type_.to_owned(),
        json_path: path.to_owned(),
        ..CustomResourceColumnDefinition::default()
    }
}

/// The column, for `kubectl get -o wide` only.
fn wide(column: CustomResourceColumnDefinition) -> CustomResourceColumnDefinition {
    CustomResourceColumnDefinition {
        priority: Some(1),
        ..column
    }
}

/// Joins the lines of each doc comment: `kubectl explain` wraps them again, and would leave them
/// ragged.
fn unwrap_descriptions(schema: &mut JSONSchemaProps) {
    if let Some(description) = &mut schema.description {
        *description = description.replace('\n', " ");
    }
    if let Some(JSONSchemaPropsOrArray::Schema(items)) = &mut schema.items {
        unwrap_descriptions(items);
    }
    schema
        .properties
        .iter_mut()
        .flat_map(|properties| properties.values_mut())
        .for_each(unwrap_descriptions);
}

pub(super) fn conditions_schema(generator: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "array",
        "items": generator.subschema_for::<Condition>(),
        "x-kubernetes-list-type": "map",
        "x-kubernetes-list-map-keys": ["type"],
    })
}

pub(super) fn ledger_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({
        "type": "object",
        "properties": {"version": {"type": "integer", "description": "The ledger's format."}},
        "x-kubernetes-preserve-unknown-fields": true,
    })
}

#[cfg(test)]
mod tests {
    use std::{env, fs};

    use super::*;

    const REGENERATE: &str = "UPDATE=1 cargo test --lib crd";

    #[test]
    fn the_chart_holds_the_current_crds() {
        for mut crd in crds() {
            // Deleting a CRD deletes its objects, so an uninstall must leave it.
            crd.metadata.annotations =
                Some([("helm.sh/resource-policy".to_owned(), "keep".to_owned())].into());
            let yaml = serde_saphyr::to_string(&crd).unwrap();
            assert!(
                !yaml.contains("{{"),
                "Helm would take {{{{ for the start of an action"
            );
            let current =
                format!("# Generated from src/api by `{REGENERATE}`. Do not edit.\n{yaml}");

            let path = format!(
                "{}/manifests/chart/templates/crd-{}.yaml",
                env!("CARGO_MANIFEST_DIR"),
                crd.spec.names.plural
            );
            if env::var_os("UPDATE").is_some() {
                fs::write(&path, &current).unwrap();
            }
            assert!(
                fs::read_to_string(&path).is_ok_and(|text| text == current),
                "{path} is stale: run {REGENERATE}"
            );
        }
    }
}
