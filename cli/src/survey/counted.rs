//! Rows in which the controller's census stands in for jobs that would take long to list.

use std::collections::HashSet;

use batchgate_api::{Api, Result};
use batchgate_model::view::{Census, Setting};
use k8s_openapi::jiff::Timestamp;

use super::{
    Home, Rows,
    lists::{self, Listed},
    reported, sites,
};

/// The census has only gangs, so the other jobs are still listed.
pub async fn all(api: &Api, census: &Census, home: &Home) -> Result<Rows> {
    let config = home.config.as_ref();
    let (Listed { strangers: mut jobs, notes, .. }, namespaces, on_sites) = tokio::join!(
        Listed::strangers(api),
        lists::namespaces(api, ""),
        sites::jobs(api, "", config, Timestamp::now())
    );
    let namespaces = namespaces?;
    jobs.extend(census.groups.iter().map(|group| group.stand_in_for_all()));
    jobs.extend(reported::jobs(api, &namespaces, config).await?);
    Ok(Rows { jobs, on_sites: on_sites?, namespaces, notes })
}

/// Adds the other namespaces' jobs to the `rows` of the `chosen` one. False, and does nothing, if the place of a job
/// here depends on jobs of which the census has only the sums.
pub async fn add_others(
    api: &Api,
    rows: &mut Rows,
    chosen: &str,
    census: &Census,
    setting: &Setting,
) -> bool {
    let waiting = rows.jobs.iter_mut().filter(|job| job.basis.rank.is_some());
    let queues: HashSet<_> = waiting.map(|job| setting.locate(job)).collect();
    let mut others = Vec::new();
    for group in &census.groups {
        let mut all = group.stand_in_for_all();
        if all.namespace == chosen {
            continue;
        }
        if !queues.contains(&setting.locate(&mut all)) {
            others.push(all);
            continue;
        }
        let Some(each) = group.stand_ins_for_each() else { return false };
        others.extend(each);
    }
    let Listed { strangers, notes, .. } = Listed::strangers(api).await;
    rows.jobs.append(&mut others);
    rows.jobs.extend(strangers.into_iter().filter(|job| job.namespace != chosen));
    if rows.notes.is_empty() {
        rows.notes = notes;
    }
    true
}
