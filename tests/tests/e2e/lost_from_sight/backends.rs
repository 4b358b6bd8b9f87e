//! The controller may not list a backend's objects.

use batchgate_model::{
    names,
    object::{list, uid},
};
use batchgate_tests::{
    Client, eventually,
    kinds::{self, Kind},
};
use serde_json::json;

use super::{CLUSTER, CLUSTER_ROLE, counts, is_blocked_by_its_backend, reinstall, take_turn, while_down};
use crate::conformance::{
    Backend,
    evicted::Suspended,
    job::{Job, Kind::Spark},
    tenant::{Tenant, rows},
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

#[test]
fn a_suspended_job_whose_workload_cannot_be_listed_is_told_shown_and_not_resumed() {
    let _turn = take_turn();
    let job = Suspended::new(&CLUSTER, Spark, 2);
    while_down(|| take_away_list(kinds::WORKLOAD));
    let (team, application) =
        (&job.team, job.team.get(kinds::SPARK_APPLICATION, job.team.name, "etl").unwrap());
    team.told(&application, "BackendUnreadable");
    counts(r#"backend="kueue",state="blocked""#, 1);
    assert!(job.is_suspended());

    // This user may list the jobs, and no Workload.
    team.kubectl(&["create", "role", "jobs", "-n", team.name, "--verb=list", "--resource=sparkapplications"]);
    team.kubectl(&[
        "create",
        "rolebinding",
        "jobs",
        "-n",
        team.name,
        "--role=jobs",
        &format!("--serviceaccount={}:spark", team.name),
    ]);
    let user = team.kubeconfig_of(team.name, "spark");
    eventually("the role", || Client::new(&user).try_list(kinds::SPARK_APPLICATION, team.name, "").ok());
    let shown = rows(team, &["--kubeconfig", &user.to_string_lossy()]).remove(0);
    assert_eq!([&shown["name"], &shown["state"]], ["etl", "Evicted"]);

    reinstall();
    assert_eq!(uid(&job.resumes()), uid(&job.workload));
}
