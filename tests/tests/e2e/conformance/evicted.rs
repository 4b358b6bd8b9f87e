//! What becomes of an evicted job. Only Kueue evicts, and these tests play it step by step.

use batchgate_model::object::{self, holds, list, uid};
use batchgate_tests::{Cluster, eventually, kinds, playing, ray, spark, team::Team};
use serde_json::{Value, json};

use super::{
    Backend,
    job::Kind,
    players::{bind, write_status},
    tenant::{new_team, rows},
};
use crate::{CLUSTER, eviction::evict, kueue};

/// A SparkApplication or a RayJob that we have suspended, and whose Workload is back in its queue.
pub struct Suspended {
    pub team: Team<'static>,
    kind: Kind,
    job: Value,
    /// As it was before the job was edited.
    pub workload: Value,
}

impl Suspended {
    /// With this many executors or workers.
    pub fn new(cluster: &'static Cluster, kind: Kind, count: u32) -> Self {
        let team = new_team(cluster, Backend::Kueue);
        let (job, pod, made) = match kind {
            Kind::Spark => {
                let job = team.create(&team.application("etl", &json!({"executor": {"instances": count}})));
                let conf = format!("spark.executor.instances={count}");
                let driver = team.submit_with(&team.operators_driver(&job, "1"), &conf);
                team.set_status(&job, &json!({"driverInfo": {}, "applicationState": {"state": "RUNNING"}}));
                (job, driver, None)
            }
            Kind::Ray => {
                let mut job = ray::resource("RayJob", team.name, "score", &[ray::group("workers", count)]);
                job["spec"]["shutdownAfterJobFinishes"] = true.into();
                let job = team.create(&job);
                let cluster = team.create(&ray::child(&job, "score-abc"));
                (job, team.create(&ray::pod(&cluster, "head")), Some(cluster))
            }
        };
        let workload = kueue::admit(&team, &pod);
        team.running(&pod);
        evict(&team, &workload);
        team.until(&job, "suspended", |job| job["spec"]["suspend"] == true);
        made.iter().for_each(|cluster| team.delete(cluster));
        super::tenant::delete_if_there(&team, &pod);
        let workload = team.until(&workload, "requeued", |workload| holds(workload, "Requeued"));
        let suspended = Self { team, kind, job, workload };
        assert_eq!(suspended.count(&suspended.workload), count);
        suspended
    }

    pub fn edit(&self, count: u32) {
        let spec = match self.kind {
            Kind::Spark => json!({"executor": {"instances": count}}),
            Kind::Ray => json!({"rayClusterSpec": {"workerGroupSpecs": [ray::group("workers", count)]}}),
        };
        self.team.merge(&self.job, &json!({"spec": spec}));
    }

    /// The executors or workers that a Workload reserves for.
    pub fn count(&self, workload: &Value) -> Value {
        let name = if self.kind == Kind::Spark { "executor" } else { "workers" };
        let set = list(&workload["spec"]["podSets"]).iter().find(|set| set["name"] == name);
        set.expect("the pod set")["count"].clone()
    }

    pub fn is_suspended(&self) -> bool {
        self.team.reread(&self.job).expect("the job")["spec"]["suspend"] == true
    }

    /// Fails if the Workload has changed since it was read.
    pub fn admit(&self, workload: &Value) -> batchgate_api::Result<Value> {
        let mut status = playing::admitted(workload, &json!({}));
        if holds(workload, "Evicted") {
            let over = playing::condition("Evicted", "False", "QuotaReserved", "");
            status["conditions"].as_array_mut().expect("a list").push(over);
        }
        write_status(&self.team, workload, status)
    }

    /// Admits whatever Workload the gang has until the job resumes. Returns the one that it resumed on.
    pub fn resumes(&self) -> Value {
        let workload = eventually("the job to resume", || {
            let is_suspended = self.is_suspended();
            let workload = self.team.reread(&self.workload);
            if let Some(waiting) = workload.as_ref().filter(|it| is_suspended && !holds(it, "Admitted")) {
                let _ = self.admit(waiting);
            }
            (!is_suspended).then_some(workload)
        });
        let workload = workload.expect("the job resumes with a Workload");
        assert!(holds(&workload, "Admitted"), "{workload}");
        workload
    }

    /// The job's next run starts on this Workload, and gets no other.
    pub fn runs_again_on(&self, workload: &Value) {
        let team = &self.team;
        let pod = match self.kind {
            Kind::Spark => {
                let conf = format!("spark.executor.instances={}", self.count(workload));
                team.submit_with(&team.operators_driver(&self.job, "2"), &conf)
            }
            Kind::Ray => {
                let job = team.reread(&self.job).expect("the job");
                team.create(&ray::pod(&team.create(&ray::child(&job, "score-def")), "head"))
            }
        };
        team.running(&pod);
        assert_eq!(
            team.list(kinds::WORKLOAD, team.name).iter().map(uid).collect::<Vec<_>>(),
            [uid(workload)]
        );
    }
}

fn is_sized_again(kind: Kind, from: u32, to: u32) {
    let job = Suspended::new(&CLUSTER, kind, from);
    job.edit(to);
    let workload = job.resumes();
    assert_eq!(job.count(&workload), to);
    job.runs_again_on(&workload);
}

#[test]
fn a_spark_application_that_grows_while_suspended_is_sized_again_before_it_resumes() {
    is_sized_again(Kind::Spark, 2, 20);
}

#[test]
fn a_spark_application_that_shrinks_while_suspended_is_sized_again_before_it_resumes() {
    is_sized_again(Kind::Spark, 20, 2);
}

#[test]
fn a_ray_job_that_grows_while_suspended_is_sized_again_before_it_resumes() {
    is_sized_again(Kind::Ray, 2, 20);
}

#[test]
fn a_ray_job_that_shrinks_while_suspended_is_sized_again_before_it_resumes() {
    is_sized_again(Kind::Ray, 20, 2);
}

#[test]
fn a_job_that_is_not_edited_while_suspended_keeps_its_workload() {
    for kind in [Kind::Spark, Kind::Ray] {
        let job = Suspended::new(&CLUSTER, kind, 2);
        let workload = job.resumes();
        assert_eq!((uid(&workload), &workload["spec"]), (uid(&job.workload), &job.workload["spec"]));
        job.runs_again_on(&workload);
    }
}

/// Plays the kubelet of a node that the stand-in does not serve, which ends the pod with this status.
fn exits_0_and_has_failed(mut status: Value) {
    let team = new_team(&CLUSTER, Backend::Kueue);
    let mut driver = spark::driver_pod(team.name, "etl");
    driver["spec"]["schedulerName"] = "by-hand".into();
    let driver = team.submit_with(&driver, "");
    let workload = kueue::admit(&team, &driver);
    bind(&team, &team.released(&driver), "elsewhere").expect("the pod is bound");
    team.set_status(&driver, &json!({"phase": "Running"}));
    team.until(&workload, "ready", |workload| holds(workload, "PodsReady"));

    evict(&team, &workload);
    team.until(&driver, "told to stop", |driver| driver["spec"]["activeDeadlineSeconds"] == 1);
    let state = json!({"terminated": {"exitCode": 0, "reason": "Completed"}});
    status["containerStatuses"] = json!([{"name": "spark-kubernetes-driver", "image": "a", "state": state}]);
    team.set_status(&driver, &status);

    let finished = team.until(&workload, "finished", |workload| holds(workload, "Finished"));
    let ending = list(&finished["status"]["conditions"]).iter().find(|it| it["type"] == "Finished");
    let shown = rows(&team, &[object::name(&driver)]).remove(0);
    assert_eq!([&ending.expect("the condition")["reason"], &shown["state"]], ["Failed", "Failed"]);
}

#[test]
fn an_evicted_driver_that_exits_0_has_failed_though_its_pod_succeeded() {
    exits_0_and_has_failed(json!({"phase": "Succeeded"}));
}

#[test]
fn an_evicted_driver_that_exits_0_past_its_deadline_has_failed() {
    exits_0_and_has_failed(json!({"phase": "Failed", "reason": "DeadlineExceeded"}));
}
