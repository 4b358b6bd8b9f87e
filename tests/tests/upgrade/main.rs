//! An upgrade from the released commit stops no job, restarts none and counts none twice.
//!
//! Both tests play Kueue, Volcano and the operators. They differ in how the jobs get there.

mod after;
mod backends;
mod before;
mod jobs;
mod operators;
mod recording;
mod site;
mod witness;

use std::{env, path::PathBuf};

use batchgate_tests::{Cluster, Component, eventually, repository};
use site::Site;
use witness::Witness;

const COMPONENTS: [Component; 2] = [Component::Webhook, Component::Controller];

#[test]
fn jobs_that_the_release_stored_finish_under_todays_batchgate() {
    let cluster = Cluster::bare("upgrade-stored");
    let site = Site::on(&cluster);
    recording::restore(&cluster);
    let witness = Witness::start(&cluster);

    cluster.install();
    for component in COMPONENTS {
        cluster.run(component);
    }
    after::every_job_finishes(&site, &witness);
}

#[test]
#[ignore = "it needs a build of the released commit: run `make test-upgrade`"]
fn jobs_that_the_release_started_finish_after_a_rolling_upgrade() {
    let released = PathBuf::from(env::var_os("BATCHGATE_RELEASED").expect("$BATCHGATE_RELEASED is set"));
    let released = repository().join(released);
    let cluster = Cluster::bare("upgrade");
    let site = Site::on(&cluster);
    cluster.install_release(&released.join("install.yaml"), released.join("batchgate"));
    let old =
        COMPONENTS.map(|component| cluster.run_pod(component, &format!("released-{}", component.name())));
    before::bring_jobs_into_every_state(&site);
    if env::var_os("RECORD").is_some_and(|value| !value.is_empty()) {
        recording::record(&cluster);
    }
    let witness = Witness::start(&cluster);

    cluster.install();
    for old in old {
        cluster.run(old.component);
        let mut old = cluster.take(&old);
        old.terminate();
        assert_eq!(eventually("the released pod to end", || old.exit_code()), 0);
    }
    cluster.wait_until_the_webhook_is_called();
    after::every_job_finishes(&site, &witness);
}
