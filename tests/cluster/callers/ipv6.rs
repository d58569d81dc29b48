//! With the chart's default `listenAddress`, both ports serve both IP families.

use std::{
    net::{IpAddr, SocketAddr},
    process::Command,
};

use crate::{
    chart::rendered,
    harness::{Cluster, NAMESPACE, Process, free_port, http_get, wait_until},
};

#[test]
fn the_deployments_arguments_serve_probes_and_reviews_over_ipv4_and_ipv6() {
    let cluster = Cluster::private(0);
    let [port, ops_port] = [free_port(), free_port()];
    let deployment = rendered(
        "Deployment",
        &format!("--set port={port},opsPort={ops_port}"),
    )
    .unwrap();
    let arguments = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        .as_array()
        .unwrap();
    let account = cluster.service_account(NAMESPACE, "allot");
    let mut command = Command::new(env!("CARGO_BIN_EXE_allot"));
    command
        .args(arguments.iter().map(|argument| argument.as_str().unwrap()))
        .arg("--kubeconfig")
        .arg(account.kubeconfig());
    let _replica = Process::spawn(&mut command, cluster.log_file("allot"));

    for host in ["::1", "127.0.0.1"] {
        let host: IpAddr = host.parse().unwrap();
        for path in ["/healthz", "/readyz", "/metrics"] {
            wait_until(&format!("{path} answers at {host}"), || {
                http_get((host, ops_port).into(), path).is_some_and(|(code, _)| code == 200)
            });
        }
        let address = SocketAddr::from((host, port));
        cluster.install(&format!("--set webhook.url=https://{address}"));
        wait_until(&format!("the API server is answered at {address}"), || {
            cluster.probe()
        });
    }
}
