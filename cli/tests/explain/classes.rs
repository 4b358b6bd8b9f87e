//! Priority classes that a job may not have.

use crate::{application, assert_rejected, assert_says, manifest, ray_job, submit};

/// Each way in which a manifest names a class, with the field that a refusal names.
fn jobs_that_name(class: &str) -> Vec<(String, String)> {
    let labelled = |job: String, key: &str| {
        let job = job.replacen("metadata: {", &format!("metadata: {{labels: {{{key}: {class}}}, "), 1);
        (job, format!("label {key}"))
    };
    let of_role = |job: String, role: &str| (job, format!("the priorityClassName of role {role}"));
    let field = format!("priorityClassName: {class}");
    let in_pod = format!("template: {{spec: {{{field}, ");
    let submitter = format!("submitterPodTemplate: {{spec: {{{field}, containers: [{{name: a}}]}}}}");
    vec![
        labelled(application(""), "batchgate.io/priority-class"),
        labelled(application(""), "kueue.x-k8s.io/priority-class"),
        labelled(ray_job("", ""), "ray.io/priority-class-name"),
        (
            application(&format!("batchSchedulerOptions: {{{field}}}")),
            "spec.batchSchedulerOptions.priorityClassName".into(),
        ),
        of_role(application(&format!("driver: {{{field}}}")), "driver"),
        of_role(application(&format!("executor: {{template: {{spec: {{{field}}}}}}}")), "executor"),
        of_role(ray_job("", "").replacen("template: {spec: {", &in_pod, 1), "head"),
        of_role(ray_job("", "").replace("2, template: {spec: {", &format!("2, {in_pod}")), "a"),
        of_role(ray_job(&submitter, ""), "submitter"),
    ]
}

fn quota(pods: u32) -> String {
    let scope = "{scopeName: PriorityClass, operator: In, values: [high]}";
    let spec = format!("{{hard: {{pods: {pods}}}, scopeSelector: {{matchExpressions: [{scope}]}}}}");
    format!("apiVersion: v1\nkind: ResourceQuota\nmetadata: {{name: q}}\nspec: {spec}\n---\n")
}

#[test]
fn a_forbidden_class_is_refused_by_whichever_way_a_job_names_it() {
    let listing = "apiVersion: v1\nkind: Namespace\nmetadata: {name: default, annotations: {batchgate.io/allowed-priority-classes: low}}\n---\n";
    for (class, cluster, why) in [
        ("system-node-critical", "", "that class is for the cluster's own pods"),
        ("high", listing, "the namespace's batchgate.io/allowed-priority-classes does not list it"),
        ("high", &quota(0), "ResourceQuota q allows no pod of that class"),
    ] {
        for (job, field) in jobs_that_name(class) {
            assert_rejected(
                &manifest(&[], &format!("{cluster}{job}")),
                &format!("{field} is {class:?}: {why}"),
            );
        }
    }
    for (job, _) in jobs_that_name("low") {
        assert_eq!(manifest(&[], &format!("{listing}{}{job}", quota(0)))["verdict"], "queued", "{job}");
    }
    let label = "--conf=spark.kubernetes.driver.label.batchgate.io/priority-class=batchgate-no-preemption";
    assert_says(
        &submit(&[], &[label, "a.jar"]).entry(),
        "rejected",
        "that class is for batchgate's own pods",
    );
}

#[test]
fn a_quota_does_not_apply_to_a_class_of_kueues_and_blocks_pods_that_are_too_many_for_it() {
    let of_kueue = "apiVersion: kueue.x-k8s.io/v1beta2\nkind: WorkloadPriorityClass\nmetadata: {name: high}\nvalue: 9\n---\n";
    let (labelled, _) = &jobs_that_name("high")[0];
    assert_eq!(manifest(&[], &format!("{of_kueue}{}{labelled}", quota(0)))["verdict"], "queued");

    let entry =
        manifest(&[], &(quota(1) + &application("executor: {instances: 2, priorityClassName: high}")));
    assert_says(&entry, "queued", "can never fit ResourceQuota q: it needs pods 2");
    assert_eq!(entry["blocked"], true);
}
