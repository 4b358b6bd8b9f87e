//! The controller may not list a backend's objects.

use batchgate_model::{names, object::list};
use batchgate_tests::{Client, eventually, kinds::Kind};
use serde_json::json;

use super::{CLUSTER, CLUSTER_ROLE, counts, is_blocked_by_its_backend, reinstall, take_turn, while_down};
use crate::conformance::{
    Backend,
    job::{Job, Kind::Spark},
    tenant::Tenant,
};

fn take_away_list(kind: Kind) {
    let mut role = CLUSTER.get(CLUSTER_ROLE, "", "batchgate-controller").expect("it is installed");
    for rule in role["rules"].as_array_mut().expect("a list") {
        if list(&rule["resources"]).contains(&json!(kind.plural)) {
            rule["verbs"].as_array_mut().expect("a list").retain(|verb| verb != "list");
        }
    }
    CLUSTER.merge(&role, &json!({"rules": role["rules"]}));
    let controller = Client::new(&CLUSTER.kubeconfig_of(names::HOME, "batchgate-controller"));
    eventually("the right to go", || controller.try_list(kind, "", "").err());
}

fn blocks_only_its_own_jobs_until_the_right_is_back(backend: Backend) {
    let _turn = take_turn();
    let tenant = Tenant::on(&CLUSTER, backend, 3);
    let kind = tenant.reservation_kind().expect("the backend keeps objects");
    while_down(|| take_away_list(kind));

    let job = Job::submit(&tenant, Spark, "etl", 3);
    is_blocked_by_its_backend(&tenant, &job, &format!(r#"cannot list resource "{}""#, kind.plural));
    for other in Backend::ALL.into_iter().filter(|other| *other != backend) {
        Job::submit(&Tenant::on(&CLUSTER, other, 3), Spark, "etl", 3).starts();
    }
    assert!(job.is_held());

    reinstall();
    job.starts();
    counts(r#"state="blocked""#, 0);
}

#[test]
fn with_no_right_to_list_workloads_only_kueues_jobs_are_blocked_until_it_is_back() {
    blocks_only_its_own_jobs_until_the_right_is_back(Backend::Kueue);
}

#[test]
fn with_no_right_to_list_pod_groups_only_volcanos_jobs_are_blocked_until_it_is_back() {
    blocks_only_its_own_jobs_until_the_right_is_back(Backend::Volcano);
}
