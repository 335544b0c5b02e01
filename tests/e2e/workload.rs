//! Manifests whose containers run `generator.sh`.

use serde_json::{Value, json};

use crate::scene::Scene;
use crate::support::Cluster;

/// A pod, or the template of a workload's pods.
#[derive(Clone)]
pub struct Workload {
    name: String,
    template: Value,
}

impl Workload {
    pub fn new(scene: &Scene, name: &str) -> Self {
        let field = |name, path| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}});
        let template = json!({
            "metadata": {"labels": {"app": name, "machineid.dev/namespace": scene.name}},
            "spec": {
                "terminationGracePeriodSeconds": 1,
                "automountServiceAccountToken": false,
                "volumes": [{"name": "journal", "hostPath": {"path": scene.journal}}],
                "containers": [{
                    "name": "main",
                    "image": Cluster::BUSYBOX,
                    "env": [field("POD_NAME", "metadata.name"), field("POD_UID", "metadata.uid")],
                    "volumeMounts": [{"name": "journal", "mountPath": "/journal"}],
                }],
            },
        });
        Self { name: name.into(), template }.beside("")
    }

    /// Makes `script` the container's main process, with the generator in the background.
    /// With no script, the generator runs for good.
    pub fn beside(self, script: &str) -> Self {
        let generator = include_str!("generator.sh");
        let script = format!("({generator}) &\n{}", if script.is_empty() { "wait" } else { script });
        // Kubernetes reads `$(` as a reference to a variable, and `$$` as a dollar.
        self.container(json!({"command": ["sh", "-c", script.replace('$', "$$")]}))
    }

    /// Merges `patch` into the pod.
    pub fn with(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.template, &patch);
        self
    }

    /// Merges `patch` into the container.
    pub fn container(mut self, patch: Value) -> Self {
        json_patch::merge(&mut self.template["spec"]["containers"][0], &patch);
        self
    }

    /// Adds an `emptyDir` volume at `/scratch`.
    pub fn with_scratch(mut self, empty_dir: Value) -> Self {
        let spec = &mut self.template["spec"];
        spec["volumes"].as_array_mut().unwrap().push(json!({"name": "scratch", "emptyDir": empty_dir}));
        let mounts = spec["containers"][0]["volumeMounts"].as_array_mut().unwrap();
        mounts.push(json!({"name": "scratch", "mountPath": "/scratch"}));
        self
    }

    pub fn never_restarted(self) -> Self {
        self.with(json!({"spec": {"restartPolicy": "Never"}}))
    }

    pub fn on_node(self, number: u8) -> Self {
        self.with(json!({"spec": {
            "nodeSelector": {"kubernetes.io/hostname": format!("node-{number}")},
            "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        }}))
    }

    pub fn pod(&self) -> Value {
        self.clone()
            .with(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": self.name}}))
            .template
    }

    pub fn deployment(&self, replicas: u32) -> Value {
        json!({
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": self.name},
            "spec": {"replicas": replicas, "selector": {"matchLabels": {"app": self.name}}, "template": self.template},
        })
    }

    pub fn stateful_set(&self, replicas: u32) -> Value {
        let mut set = self.deployment(replicas);
        set["kind"] = json!("StatefulSet");
        set["spec"]["podManagementPolicy"] = json!("Parallel");
        set
    }
}
