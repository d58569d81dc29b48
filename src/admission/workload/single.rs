//! Pods, volume claims and ResourceClaims that no controller makes, for `allot check`. In a cluster
//! Kubernetes judges these itself, so no `workloadPolicy` softens the verdict.

use serde_json::Value;

use super::{
    NamespaceConstraints, Replica, Workload,
    read::{MAX_PARTS, describe_too_many_parts},
};
use crate::{
    admission::Findings,
    input::{Field, Problem, listed},
    kubernetes::{Fault, ResourceList, device::DeviceClaim, pod::Pod, volume::VolumeClaim},
};

impl NamespaceConstraints {
    /// Judges a whole Pod as a new one, and counts it if it is admitted.
    pub fn place_pod(&mut self, object: &Value) -> Result<Findings, Problem> {
        let finished = matches!(
            object["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        );
        let pod: Option<Pod> = Field::root(object).at("spec").read()?;
        let (Some(pod), false) = (pod, finished) else {
            return Ok(Findings::default());
        };
        let unchecked = |why: String| Findings::from_warning(format!("it was not checked: {why}"));
        if pod.size() > MAX_PARTS {
            return Ok(unchecked(describe_too_many_parts()));
        }
        Ok(match Replica::of(&pod, self) {
            Some(replica) => self.place(&replica.cost, &replica.faults),
            None => unchecked(format!(
                "more than {} LimitRanges have container defaults",
                Pod::MAX_DEFAULTING_RANGES
            )),
        })
    }

    /// Judges a whole PersistentVolumeClaim as a new one, and counts it if it is admitted.
    pub fn place_claim(&mut self, object: &Value) -> Result<Findings, Problem> {
        let claim = Field::root(object)
            .read::<VolumeClaim>()?
            .unwrap_or_default()
            .spec;
        Ok(self.place(&claim.usage(), &claim.faults(self.limit_ranges())))
    }

    /// Judges a whole ResourceClaim as a new one, and counts it if it is admitted.
    pub fn place_device_claim(&mut self, object: &Value) -> Result<Findings, Problem> {
        Ok(self.place(&compute_device_cost(&Field::root(object).at("spec"))?, &[]))
    }

    /// Takes a whole ResourceClaimTemplate, for the pods that are placed later.
    pub fn add_claim_template(&mut self, name: &str, object: &Value) -> Result<(), Problem> {
        let cost = compute_device_cost(&Field::root(object).at("spec").at("spec"))?;
        self.claim_templates.insert(name.into(), cost);
        Ok(())
    }

    fn place(&mut self, cost: &ResourceList, faults: &[Fault]) -> Findings {
        self.restrict_devices(cost);
        let findings = Findings {
            invalid: listed(faults).map(|reasons| format!("it would be rejected: {reasons}")),
            short: self.find_shortage(cost).map(|short| {
                format!(
                    "it does not fit: {short}. To ask for more: {}",
                    short.format_commands()
                )
            }),
            warnings: Vec::new(),
        };
        if findings.is_empty() {
            self.charge(cost);
        }
        findings
    }
}

fn compute_device_cost(spec: &Field<'_>) -> Result<ResourceList, Problem> {
    let claim: DeviceClaim = spec.read()?.unwrap_or_default();
    if claim.size() > MAX_PARTS {
        return Err(Problem::new(
            &spec.path,
            format!("it has more than {MAX_PARTS} requests: Kubernetes allows 32"),
        ));
    }
    Ok(claim.usage())
}

impl Workload {
    /// Whether this workload counts the volume claim of this name as one of its own.
    pub fn makes_claim(&self, name: &str) -> bool {
        self.claims.iter().any(|template| {
            let ordinal = name.strip_prefix(&format!("{}-{}-", template.name(), self.name));
            let index =
                ordinal.and_then(|it| it.parse::<u32>().ok()?.checked_sub(self.first_ordinal));
            index.is_some_and(|index| index < self.replicas)
        })
    }
}
