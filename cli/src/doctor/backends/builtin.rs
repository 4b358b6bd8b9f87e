//! Checks the built-in queues, and their ledger.

use batchgate_model::{apis, names::LEDGER, queue::builtin::Stored};

use crate::doctor::{Checked, Finding, Installation};

pub fn queues(found: &Installation, wanted: &[&str]) -> Vec<Finding> {
    let is_missing =
        |name: &&&str| found.config.as_ref().is_some_and(|config| config.capacity(name).is_none());
    let finding = |name| {
        Finding::error(format!("builtin queue {name} does not exist"), "add it under `queues` in the config")
    };
    wanted.iter().filter(is_missing).map(finding).collect()
}

pub async fn admissions(found: &Installation<'_>) -> Checked {
    if found.api.get(apis::CONFIG_MAP, &found.home, LEDGER).await?.is_none() {
        return Ok(Vec::new());
    }
    let stored = found.api.fetch(|facts| Stored::fetch(&found.home, facts)).await?;
    Ok(vec![match stored.map(|stored| stored.complaint()) {
        Ok(None) => Finding::ok(format!("ConfigMap {LEDGER} can be read")),
        Ok(Some(complaint)) => Finding::warning(complaint, "remove those keys"),
        Err(why) => Finding::error(
            format!("the built-in queues admit nothing, because ConfigMap {LEDGER} cannot be read: {why}"),
            "run the release that wrote it, or delete it: the jobs that run are then counted again",
        ),
    }])
}
