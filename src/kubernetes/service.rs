//! What a quota charges for a Service.

use serde::Deserialize;
use smol_str::SmolStr;

use super::{ResourceList, ResourceName, or_default};
use crate::quantity::Quantity;

/// The parts of a Service's spec that decide its cost.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Service {
    r#type: Option<SmolStr>,
    #[serde(deserialize_with = "or_default")]
    ports: Vec<Port>,
    allocate_load_balancer_node_ports: Option<bool>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    node_port: Option<u32>,
}

impl Service {
    /// What a quota is charged for this Service, by canonical key.
    pub fn usage(&self) -> ResourceList {
        let stated = self
            .ports
            .iter()
            .filter(|port| port.node_port.is_some_and(|number| number != 0));
        let (load_balancers, node_ports) = match self.r#type.as_deref() {
            Some("LoadBalancer") if self.allocate_load_balancer_node_ports == Some(false) => {
                (1, stated.count())
            }
            Some("LoadBalancer") => (1, self.ports.len()),
            Some("NodePort") => (0, self.ports.len()),
            _ => (0, 0),
        };
        let node_ports = i64::try_from(node_ports).unwrap_or(i64::MAX);
        [
            ("count/services", 1),
            ("services.loadbalancers", load_balancers),
            ("services.nodeports", node_ports),
        ]
        .into_iter()
        .filter(|(_, count)| *count > 0)
        .map(|(key, count)| (ResourceName::new_static(key), Quantity::from(count)))
        .collect()
    }
}
