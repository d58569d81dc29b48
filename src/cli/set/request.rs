//! What the words and flags of `allot set` ask for. Wrong usage ends here, before anything is sent.

use kube::core::SelectorExt;
use serde_json::Value;

use super::{Args, DryRun};
use crate::{
    analysis::{
        edit::{
            amounts::KINDS,
            change::{AmountChange, KeyKind},
        },
        object::{ApiKind, ObjectNames, get_name, get_tenant},
        selector,
    },
    cli::error::CommandError,
    grant::TenantTerms,
    input::UnknownFields,
    manifest,
};

/// The words for a namespace's LimitRange, as a kind.
const LIMIT_RANGE: [&str; 5] = [
    "limit-range",
    "limit-ranges",
    "limitrange",
    "limitranges",
    "limits",
];

pub struct SetRequest {
    pub keys: KeyKind,
    pub objects: ObjectSelection,
    pub changes: Vec<AmountChange>,
}

pub enum ObjectSelection {
    Named(ObjectNames),
    /// Those that the selector flags pick in the cluster.
    Selected(ApiKind),
    Files(ManifestSelection),
}

pub struct ManifestSelection {
    /// Every object. Those that are to be edited have a kind.
    pub objects: Vec<(Option<ApiKind>, Value)>,
    pub errors: Vec<manifest::Error>,
}

impl SetRequest {
    pub fn parse(args: &Args) -> Result<Self, CommandError> {
        let first_change = args
            .words
            .iter()
            .position(|word| AmountChange::is_change(word))
            .unwrap_or(args.words.len());
        let (objects, changes) = args.words.split_at(first_change);
        if let Some(late) = changes.iter().find(|word| !AmountChange::is_change(word)) {
            return Err(CommandError::usage(format!(
                "{late:?} is neither KEY=AMOUNT nor KEY-; names go before the changes"
            )));
        }
        let (keys, objects) = limit_ranges_as_namespaces(objects)?;
        let changes = AmountChange::parse_all(changes, keys)?;
        if changes.is_empty() && !args.list {
            return Err(CommandError::usage(
                "nothing to do: give KEY=AMOUNT, KEY- or --list",
            ));
        }
        if args.local && args.dry_run == DryRun::Server {
            return Err(CommandError::usage(
                "--local talks to no server, so it cannot go with --dry-run=server",
            ));
        }
        if [&args.selector, &args.field_selector]
            .into_iter()
            .flatten()
            .any(|selector| selector.trim().is_empty())
        {
            return Err(CommandError::usage(
                "the selector is empty; to select everything, pass --all",
            ));
        }

        let (kind, names) = ApiKind::parse_names(&objects, &KINDS)?;
        let selects = args.all || args.selector.is_some() || args.field_selector.is_some();
        let objects = match kind {
            _ if selects && !names.is_empty() => {
                return Err(CommandError::usage("give names or a selector, not both"));
            }
            _ if !args.filename.is_empty() => {
                ObjectSelection::Files(ManifestSelection::read(args, kind, &names)?)
            }
            _ if !names.is_empty() => ObjectSelection::Named(names),
            Some(kind) if selects => ObjectSelection::Selected(kind),
            Some(kind) => {
                return Err(CommandError::usage(format!(
                    "which {}? Give a name, -l or --all",
                    kind.display_name()
                )));
            }
            None => {
                return Err(CommandError::usage(
                    "say what to edit first: tenant, namespace, limit-range or pool",
                ));
            }
        };
        let request = Self {
            keys,
            objects,
            changes,
        };
        if args.resource_version.is_some() && request.may_be_several() {
            return Err(CommandError::usage(
                "--resource-version is for a single object only",
            ));
        }
        Ok(request)
    }

    pub fn may_be_several(&self) -> bool {
        match &self.objects {
            ObjectSelection::Named(names) => names.len() > 1,
            ObjectSelection::Selected(_) => true,
            ObjectSelection::Files(files) => {
                files
                    .objects
                    .iter()
                    .filter(|(kind, _)| kind.is_some())
                    .count()
                    > 1
            }
        }
    }
}

/// A LimitRange is asked for on its namespace, so `limit-range a` names the namespace, and says
/// what the keys are.
fn limit_ranges_as_namespaces(words: &[String]) -> Result<(KeyKind, Vec<String>), CommandError> {
    let Some((first, names)) = words.split_first() else {
        return Ok((KeyKind::Quota, Vec::new()));
    };
    let is_limit_range = |kind: &str| LIMIT_RANGE.contains(&kind.to_lowercase().as_str());
    if is_limit_range(first) {
        // `allot status -o name` prints `namespace/NAME`.
        let names = names
            .iter()
            .map(|name| name.strip_prefix("namespace/").unwrap_or(name).to_owned());
        return Ok((
            KeyKind::LimitRange,
            [ApiKind::NAMESPACE.display_name()]
                .into_iter()
                .chain(names)
                .collect(),
        ));
    }
    match first.split_once('/') {
        Some((kind, name)) if is_limit_range(kind) => Err(CommandError::usage(format!(
            "write it as: limit-range {name}"
        ))),
        _ => Ok((KeyKind::Quota, words.to_vec())),
    }
}

impl ManifestSelection {
    /// The terms of a namespace's tenant, if the files have a valid one.
    pub fn terms_for(&self, namespace: &Value) -> Option<TenantTerms> {
        let name = get_tenant(namespace).ok()?;
        let mut objects = self.objects.iter().map(|(_, object)| object);
        let tenant = objects
            .find(|object| object["kind"] == ApiKind::TENANT.name && get_name(object) == name)?;
        TenantTerms::read(name, &tenant["spec"], UnknownFields::Ignore).ok()
    }

    fn read(
        args: &Args,
        requested: Option<ApiKind>,
        names: &ObjectNames,
    ) -> Result<Self, CommandError> {
        let selector = args
            .selector
            .as_deref()
            .map(selector::parse)
            .transpose()
            .map_err(CommandError::usage)?;
        let manifest::Manifests { objects, errors } = manifest::read(&args.filename);
        let picked = |object: &manifest::Object| {
            let kind = KINDS.into_iter().find(|kind| {
                (kind.api_version, kind.name) == (object.api_version(), object.kind())
            })?;
            // Only a cluster knows better than the file. Such a namespace may be named, since an
            // overlay may label it.
            let has_no_tenant =
                args.local && kind == ApiKind::NAMESPACE && get_tenant(&object.value).is_err();
            let is_selectable = names.is_empty() && !has_no_tenant;
            let is_selected = requested.is_none_or(|requested| requested == kind)
                && (is_selectable || names.contains(&(kind, get_name(&object.value).to_owned())));
            let labels = selector::read_labels(&object.value);
            (is_selected
                && selector
                    .as_ref()
                    .is_none_or(|selector| selector.matches(&labels)))
            .then_some(kind)
        };
        let objects: Vec<_> = objects
            .into_iter()
            .map(|object| (picked(&object), object.value))
            .collect();
        if !errors.is_empty() {
            return Ok(Self { objects, errors });
        }
        for (kind, name) in names {
            if !objects
                .iter()
                .any(|(found, object)| *found == Some(*kind) && get_name(object) == name)
            {
                let others = objects
                    .iter()
                    .filter(|(_, object)| object["kind"] == kind.name);
                let missing =
                    kind.describe_missing(name, others.map(|(_, object)| get_name(object)));
                return Err(CommandError::new(format!("in these files, {missing}")));
            }
        }
        if objects.iter().all(|(kind, _)| kind.is_none()) {
            let requested = requested.map_or_else(
                || "tenant, namespace or pool".to_owned(),
                ApiKind::display_name,
            );
            return Err(CommandError::new(format!(
                "no {requested} in these files is selected"
            )));
        }
        Ok(Self { objects, errors })
    }
}
