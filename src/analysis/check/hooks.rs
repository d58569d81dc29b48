//! When the Jobs and Pods that Helm and Argo CD treat as hooks run. They run one at a time, and
//! end.

use serde_json::Value;

/// The times at which a hook runs.
#[derive(Clone, Copy, Default)]
pub(super) struct HookPhases {
    /// In a first install, before all else.
    pub(super) first: bool,
    /// In a first install, after all else.
    pub(super) last: bool,
    /// Beside all else on some other occasion, such as a test or an upgrade.
    pub(super) later: bool,
}

impl HookPhases {
    /// `None` if the object is created with the rest.
    pub(super) fn from_object(object: &Value) -> Option<Self> {
        let annotations = &object["metadata"]["annotations"];
        let events = annotations["argocd.argoproj.io/hook"]
            .as_str()
            .or(annotations["helm.sh/hook"].as_str())?;
        let mut hook = Self::default();
        for event in events.split(',').map(str::trim) {
            match event {
                "Sync" | "" => return None,
                "Skip" => {}
                "pre-install" => hook.first = true,
                "PreSync" => (hook.first, hook.later) = (true, true),
                "post-install" | "PostSync" => hook.last = true,
                _ => hook.later = true,
            }
        }
        Some(hook)
    }
}
