//! Reads how jobs have ended from their own resources, with one list for each kind that can end.

use batchgate_api::Api;
use batchgate_model::{
    config::Config,
    kind::{JobKind, ending},
    object,
    policy::Policy,
    view::{Endings, Job},
};
use kube::api::ListParams;

use super::lists::Namespaces;

/// `rows` are those of `scope`, which is wider than the `chosen` namespace if the user may read more. Returns them
/// corrected, and what could not be read.
pub async fn correct(
    api: &Api,
    rows: Vec<Job>,
    [scope, chosen]: [&str; 2],
    namespaces: &Namespaces,
    config: Option<&Config>,
) -> (Vec<Job>, Vec<String>) {
    let no_config = Config::default();
    let config = config.unwrap_or(&no_config);
    let depends_on = |kind: &JobKind| {
        rows.iter().any(|row| kind.is(&row.basis.job) && ending::only_its_status_tells(&row.basis.job))
    };
    let kinds: Vec<_> =
        JobKind::all().filter(|kind| kind.ending.is_some()).map(|kind| (kind, depends_on(kind))).collect();
    let (mut endings, mut notes) = (Endings::new(rows), Vec::new());
    for (kind, is_needed) in kinds {
        let mut take = |job| {
            let namespace = namespaces.get(object::namespace(&job));
            endings.take_in(&job, namespace.map(|namespace| Policy::new(namespace, config)));
        };
        let mut listed = api.each(kind.api, scope, ListParams::default(), &mut take).await;
        if scope != chosen && listed.as_ref().is_err_and(batchgate_api::Error::is_forbidden) {
            listed = api.each(kind.api, chosen, ListParams::default(), take).await;
        }
        if let Err(error) = listed
            && (is_needed || !error.is_forbidden())
        {
            notes.push(format!("a {} that has ended may not be shown as such: {error}", kind.name));
        }
    }
    (endings.into_rows(), notes)
}
