//! Reads how jobs have ended from their own resources.

use batchgate_api::Api;
use batchgate_model::{
    config::Config,
    kind::JobKind,
    object,
    policy::Policy,
    view::{Endings, Shown},
};
use kube::api::ListParams;

use super::Rows;

/// `chosen` is the namespace whose jobs are shown, or is empty for all of them. `rows` may have those of others too.
pub async fn correct(api: &Api, rows: &mut Rows, chosen: &str, shown: Shown, config: Option<&Config>) {
    let no_config = Config::default();
    let config = config.unwrap_or(&no_config);
    let mut endings = Endings::new(std::mem::take(&mut rows.jobs));
    for kind in JobKind::all() {
        let mut failure = None;
        for scope in endings.where_to_list(kind, chosen, shown) {
            let is_chosen = scope == chosen;
            let take = |job| {
                let namespace = if is_chosen { rows.namespaces.get(object::namespace(&job)) } else { None };
                endings.take_in(&job, namespace.map(|namespace| Policy::new(namespace, config)));
            };
            let listed = api.each(kind.api, &scope, ListParams::default(), take).await;
            if let Err(error) = listed
                && (!error.is_forbidden() || (is_chosen && endings.depends_on(kind)))
            {
                failure = Some(error);
            }
        }
        if let Some(error) = failure {
            rows.notes.push(format!("a {} that has ended may not be shown as such: {error}", kind.name));
        }
    }
    rows.jobs = endings.into_rows();
}
