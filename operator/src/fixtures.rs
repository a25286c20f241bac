//! Inputs that the unit tests share.

use serde::de::DeserializeOwned;
use serde_json::{Map, json};

use crate::settings::Settings;

pub(crate) fn yaml<T: DeserializeOwned>(text: &str) -> T {
    serde_saphyr::from_str(text).unwrap()
}

pub(crate) fn settings() -> Settings {
    yaml(
        "
        namespace: toolquay
        name: toolquay-operator
        watchNamespaces: []
        clusterDomain: cluster.local
        concurrentUpgrades: 3
        gateway:
          image: example.com/toolquay:1.2.3
          imagePullPolicy: IfNotPresent
          imagePullSecrets: []
          resources: {requests: {memory: 32Mi}}
          runAsUser: 65532
          listenAddress: 0.0.0.0
          drainDelaySeconds: 5
          allowedAddresses: []
          env: {}
        bounds:
          urls:
            - {namespaces: [support], hosts: [mcp.example.com], paths: [/support, /support-*]}
            - {namespaces: ['*'], hosts: ['{namespace}.teams.example.com']}
          exposeWithoutSignIn: false
          annotations: []
          serviceAccounts: [mesh, support/helpdesk]
          priorityClasses: []
          documentAddresses: []
          endpoints: ['*.{namespace}.corp.example.com', 10.9.0.0/16]
          issuers:
            - https://ci.example.com
            - {issuer: build-farm, jwksUrl: 'https://farm.example.com/keys'}
          plainHttp: [dev.teams.example.com]
          tolerations: [spot]
          nodeLabels: [topology.kubernetes.io/*]
        ",
    )
}

/// A document with `GET /NAME` for each name.
pub(crate) fn document(operations: &[&str]) -> String {
    let path = |name| (format!("/{name}"), json!({"get": {"operationId": name, "tags": [name]}}));
    let paths: Map<_, _> = operations.iter().map(path).collect();
    json!({"openapi": "3.1.0", "servers": [{"url": "/v2"}], "paths": paths}).to_string()
}
