//! The CRDs of the projects that batchgate works with: the real ones where they are at hand, and
//! otherwise loose ones that accept any content.

use serde_json::{Value, json};

use crate::{Cluster, eventually, kinds, upstream};

/// Project, API version, kind, whether it is namespaced, whether it has a status subresource.
const KINDS: [(&str, &str, &str, bool, bool); 18] = [
    ("apache", "spark.apache.org/v1", "SparkApplication", true, true),
    ("apache", "spark.apache.org/v1", "SparkCluster", true, true),
    ("ray-cron", "ray.io/v1", "RayCronJob", true, true),
    ("autoscaler", "autoscaling.x-k8s.io/v1", "ProvisioningRequest", true, true),
    ("older-kueue", "kueue.x-k8s.io/v1beta1", "Workload", true, true),
    ("kueue", "kueue.x-k8s.io/v1beta2", "Workload", true, true),
    ("kueue", "kueue.x-k8s.io/v1beta2", "LocalQueue", true, true),
    ("kueue", "kueue.x-k8s.io/v1beta2", "ClusterQueue", false, true),
    ("kueue", "kueue.x-k8s.io/v1beta2", "ResourceFlavor", false, false),
    ("kueue", "kueue.x-k8s.io/v1beta2", "WorkloadPriorityClass", false, false),
    ("volcano", "scheduling.volcano.sh/v1beta1", "PodGroup", true, false),
    ("volcano", "scheduling.volcano.sh/v1beta1", "Queue", false, true),
    ("spark-operator", "sparkoperator.k8s.io/v1beta2", "SparkApplication", true, true),
    ("spark-operator", "sparkoperator.k8s.io/v1beta2", "ScheduledSparkApplication", true, true),
    ("spark-operator", "sparkoperator.k8s.io/v1alpha1", "SparkConnect", true, true),
    ("kuberay", "ray.io/v1", "RayCluster", true, true),
    ("kuberay", "ray.io/v1", "RayJob", true, true),
    ("kuberay", "ray.io/v1", "RayService", true, true),
];

/// The projects whose real CRDs are never at hand.
const ALWAYS_LOOSE: [&str; 4] = ["apache", "autoscaler", "older-kueue", "ray-cron"];

impl Cluster {
    pub fn install_crds(&self, projects: &[&str]) {
        for (project, api_version, kind, namespaced, has_status) in KINDS {
            if !projects.contains(&project) {
                continue;
            }
            let (group, version) = api_version.split_once('/').expect("a group");
            let plural = crate::client::plural(kind);
            if let Some(upstream) = upstream()
                && !ALWAYS_LOOSE.contains(&project)
            {
                let file = upstream.join(format!("crds/{project}/{group}_{plural}.yaml"));
                self.kubectl(&["create", "-f", &file.to_string_lossy()]);
                continue;
            }
            self.create(&json!({
                "apiVersion": "apiextensions.k8s.io/v1",
                "kind": "CustomResourceDefinition",
                // A group under k8s.io needs this annotation.
                "metadata": {
                    "name": format!("{plural}.{group}"),
                    "annotations": {"api-approved.kubernetes.io": "unapproved"},
                },
                "spec": {
                    "group": group,
                    "names": {"kind": kind, "plural": plural},
                    "scope": if namespaced { "Namespaced" } else { "Cluster" },
                    "versions": [{
                        "name": version,
                        "served": true,
                        "storage": true,
                        "subresources": if has_status { json!({"status": {}}) } else { json!({}) },
                        "schema": {
                            "openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true},
                        },
                    }],
                },
            }));
        }
        for (_, api_version, kind, ..) in KINDS.iter().filter(|(project, ..)| projects.contains(project)) {
            let path = kinds::path(api_version, &crate::client::plural(kind), "");
            eventually(&format!("{path} to be served"), || self.send("GET", &path, &Value::Null).ok());
        }
    }
}
