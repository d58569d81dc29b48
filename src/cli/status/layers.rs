//! `allot status -n`: one environment's grant, and the layer that each of its values came from.

use super::tables::{NONE, amount_cell, format_notices, get_style, usage_bar_cell};
use crate::{
    analysis::{
        client::ApiClient,
        object::ApiKind,
        overview::{
            OverviewEntry,
            detail::{EnvironmentDetail, LayeredLimit},
        },
        text::get_display_order,
    },
    cli::{
        error::CommandError,
        output::{self, Format},
        table::{Cell, Table, cell},
    },
    kubernetes::LimitField,
};

pub async fn print_environment(
    client: &ApiClient,
    name: &str,
    tenant: Option<&str>,
    format: Option<Format>,
) -> Result<(), CommandError> {
    let detail = EnvironmentDetail::fetch(client, name, tenant).await?;
    if !detail.has_layers {
        output::note(
            "Layers are shown only with a valid ask, to those who may read both the namespace \
             and its tenant.",
        );
    }
    let notices = format_notices("environment", &detail.entry);
    match format {
        Some(Format::Json) => output::print_json(&detail),
        Some(Format::Yaml) => output::print_yaml(&detail),
        Some(Format::Name) => {
            notices.iter().for_each(output::note);
            output::print(ApiKind::NAMESPACE.format_name(name) + "\n")
        }
        None => {
            let tables = [detail.summary(), detail.quota(), detail.limits()];
            let mut parts: Vec<_> = tables
                .iter()
                .filter(|table| !table.is_empty())
                .map(Table::to_string)
                .collect();
            if !detail.loans.is_empty() {
                parts.insert(1, super::loans::render(&detail.loans));
            }
            if !notices.is_empty() {
                parts.insert(1, notices.join("\n") + "\n");
            }
            output::print(parts.join("\n"))
        }
    }
}

impl EnvironmentDetail {
    fn summary(&self) -> Table {
        let OverviewEntry {
            name,
            tenant,
            status,
            ..
        } = &self.entry;
        let mut table = Table::new(&["ENVIRONMENT", "TENANT", "PROFILE", "STATE"]);
        let names = [
            Some(name.as_str()),
            tenant.as_deref(),
            self.profile.as_deref(),
        ]
        .map(|name| cell(name.unwrap_or(NONE)));
        table.row(
            names
                .into_iter()
                .chain([Cell::styled(status, get_style(status.state))]),
        );
        table
    }

    /// GRANT is what the layers come to, and FUNDED what the quota holds. They differ while the
    /// environment waits, and by its extra.
    fn quota(&self) -> Table {
        let mut keys: Vec<_> = self
            .quota
            .keys()
            .chain(self.entry.resources.keys())
            .collect();
        keys.sort_by_key(|key| get_display_order(key));
        keys.dedup();
        let mut headings = vec!["RESOURCE", "GRANT", "FROM", "FUNDED", "USED", "USAGE"];
        if !self.grows_to.is_empty() {
            headings.push("GROWS TO");
        }
        let mut table = Table::new(&headings);
        for key in keys {
            let (grant, figures) = (self.quota.get(key), self.entry.resources.get(key));
            table.row([
                cell(key),
                amount_cell(key, grant.map(|grant| grant.amount)),
                cell(
                    grant
                        .and_then(|grant| grant.layer.as_deref())
                        .unwrap_or(NONE),
                ),
                amount_cell(key, figures.map(|figures| figures.granted)),
                amount_cell(key, figures.and_then(|figures| figures.used)),
                figures.map_or_else(|| cell(""), usage_bar_cell),
                match self.grows_to.get(key) {
                    Some(None) => cell("what the tenant can give"),
                    Some(max) => amount_cell(key, *max),
                    None => cell(""),
                },
            ]);
        }
        table
    }

    fn limits(&self) -> Table {
        let mut table = Table::new(&["LIMIT", "FIELD", "RESOURCE", "VALUE", "FROM"]);
        for LayeredLimit {
            kind,
            resource,
            field,
            value,
        } in &self.limit_range
        {
            let layer = value.layer.as_deref().unwrap_or(NONE);
            table.row([
                cell(kind),
                cell(field),
                cell(resource),
                cell(if *field == LimitField::MaxLimitRequestRatio.as_str() {
                    value.amount.to_string()
                } else {
                    resource.readable(value.amount)
                }),
                cell(layer),
            ]);
        }
        table
    }
}
