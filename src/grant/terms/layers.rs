//! The defaults and the profiles of a Tenant's spec.

use std::sync::Arc;

use serde_json::Value;
use smol_str::SmolStr;

use crate::{
    grant::{Layer, Reading, Resolved, Stack},
    input::{Reader, quoted},
};

/// The most profiles in a tenant. They are kinds of environment, and each is kept with its grant.
const MAX_PROFILES: usize = 64;

/// Reads a tenant's defaults, then its profiles, and checks the grant of each.
pub(super) struct Layers {
    pub reader: Reader,
    /// The faults of the defaults, which each profile would repeat.
    inherited: Vec<String>,
    /// Whether all of the defaults could be read.
    whole: bool,
    /// Whether the budget has anything that an elastic quota could grow into.
    has_room_to_grow: bool,
}

impl Layers {
    pub(super) fn new(reader: Reader, has_room_to_grow: bool) -> Self {
        Self {
            reader,
            inherited: Vec::new(),
            whole: true,
            has_room_to_grow,
        }
    }

    pub(super) fn read(
        &mut self,
        field: &str,
        value: &Value,
        layer: Layer,
        below: &Arc<Stack>,
    ) -> Arc<Stack> {
        let mut own = Reader::new(self.reader.unknown_fields);
        let stack = below.with(own.layer(field, value, layer));
        let whole = self.whole && own.problems.is_empty();
        self.reader.problems.extend(own.problems);
        if stack.top.elastic == Some(true) && !self.has_room_to_grow {
            self.reader.report(
                &format!("{field}.elastic"),
                "nothing could grow, since the budget has no cpu, memory, storage, pods or \
                 devices: add some to spec.budget or spec.max, or remove this field",
            );
        }

        // A quota above a max that the same layer can see is a contradiction. One that it only
        // inherits is a warning, since an ask can still lower it.
        let over_max = stack.over_max(&Resolved::new(Arc::clone(&stack)));
        let own_over_max = over_max
            .iter()
            .filter(|over| whole && *over.origin() == stack.top.layer);
        let mut of_quota = stack.quota_faults(Reading::whole_if(whole));
        of_quota.extend(own_over_max.map(ToString::to_string));
        let of_limits = stack.limit_faults(Reading::whole_if(whole));

        for (part, faults) in [("quota", &of_quota), ("limitRange", &of_limits)] {
            for fault in faults
                .iter()
                .filter(|fault| !self.inherited.contains(fault))
            {
                self.reader.report(&format!("{field}.{part}"), fault);
            }
        }
        if stack.top.layer == Layer::Defaults {
            (self.inherited, self.whole) = ([of_quota, of_limits].concat(), whole);
        }
        stack
    }

    pub(super) fn read_profiles(
        &mut self,
        value: &Value,
        defaults: &Arc<Stack>,
    ) -> Vec<(SmolStr, Arc<Stack>)> {
        let mut profiles: Vec<(SmolStr, _)> = Vec::new();
        for (index, profile) in self
            .reader
            .list("spec.profiles", value, MAX_PROFILES)
            .iter()
            .enumerate()
        {
            let (field, name_field) = (
                format!("spec.profiles[{index}]"),
                format!("spec.profiles[{index}].name"),
            );
            self.reader.object(
                &field,
                profile,
                &["name", "elastic", "quota", "limitRange", "max"],
            );
            let name = self.reader.required_text(&name_field, &profile["name"]);
            match name {
                Some("") => self.reader.report(&name_field, "is required"),
                Some(name) if profiles.iter().any(|(earlier, _)| earlier == name) => {
                    self.reader.report(
                        &name_field,
                        format!("there are two profiles named {}: merge them", quoted(name)),
                    );
                }
                name => self
                    .reader
                    .label_value(&name_field, name.unwrap_or_default()),
            }
            let name = SmolStr::from(name.unwrap_or_default());
            profiles.push((
                name.clone(),
                self.read(&field, profile, Layer::Profile(name), defaults),
            ));
        }
        profiles
    }
}
