//! The chart follows the registries. `make lint` checks that `install.yaml` is what the chart renders.

use std::collections::BTreeSet;

use batchgate_model::{
    apis::{Account, ApiKind, Right},
    kind::JobKind,
    names,
    object::{self, list, text},
    queue::Backend,
    rights, yaml,
};
use serde_json::Value;

fn installed(kind: &str) -> Vec<Value> {
    let objects = yaml::documents(include_str!("../../manifests/install.yaml")).unwrap();
    objects.into_iter().filter(|object| object["kind"] == kind).collect()
}

/// A line for each group, resource, verb and name in these rules.
fn lines<'a>(rules: impl IntoIterator<Item = &'a Value>, verbs: &str) -> BTreeSet<String> {
    let mut lines = BTreeSet::new();
    for rule in rules {
        let each = |key: &str| {
            Some(list(&rule[key])).filter(|all| !all.is_empty()).unwrap_or(&[Value::Null]).iter().map(text)
        };
        for (group, resource) in
            each("apiGroups").flat_map(|group| each("resources").map(move |one| (group, one)))
        {
            for (verb, name) in each(verbs).flat_map(|verb| each("resourceNames").map(move |one| (verb, one)))
            {
                lines.insert(format!("{verb} {resource}.{group} {name}"));
            }
        }
    }
    lines
}

fn granted(kind: &str, account: Account) -> BTreeSet<String> {
    let (bindings, roles) = (installed(&format!("{kind}Binding")), installed(kind));
    let is_for_it =
        |binding: &&Value| binding["subjects"][0]["name"] == format!("batchgate-{}", account.name());
    let bound: Vec<_> =
        bindings.iter().filter(is_for_it).map(|binding| text(&binding["roleRef"]["name"])).collect();
    let granted = roles.iter().filter(|role| bound.contains(&object::name(role)));
    // Those for the certificate depend on who issues it, and `doctor` checks the certificate itself.
    let is_for_the_certificate =
        |line: &String| line.contains("webhookconfigurations") || line.contains(" secrets.");
    lines(granted.flat_map(|role| list(&role["rules"])), "verbs")
        .into_iter()
        .filter(|line| !is_for_the_certificate(line))
        .collect()
}

fn needed(rights: impl IntoIterator<Item = (Right, String)>, account: Account) -> BTreeSet<String> {
    let lines = |(right, name): (Right, String)| {
        right
            .verbs
            .iter()
            .map(move |verb| format!("{verb} {}.{} {name}", right.resource(), right.kind.group()))
    };
    rights.into_iter().filter(|(right, _)| right.account == account).flat_map(lines).collect()
}

#[test]
fn each_account_has_exactly_the_rights_that_doctor_asks_for() {
    for account in [Account::Webhook, Account::Controller] {
        assert_eq!(
            granted("ClusterRole", account),
            needed(rights::everywhere().map(|right| (right, String::new())), account)
        );
        assert_eq!(granted("Role", account), needed(rights::at_home(), account));
    }
}

#[test]
fn the_controller_may_watch_and_the_uninstall_job_may_undo_all_that_is_registered() {
    let template = include_str!("../../manifests/chart/templates/uninstall.yaml");
    let rules = template
        .lines()
        .filter_map(|line| line.strip_prefix("  - ").filter(|rule| rule.starts_with("{apiGroups")));
    let of_uninstall =
        lines(&rules.flat_map(|rule| yaml::documents(rule).unwrap()).collect::<Vec<_>>(), "verbs");
    let of_controller = granted("ClusterRole", Account::Controller);
    let reservations =
        Backend::ALL.into_iter().filter_map(|backend| Some((*backend.versions().first()?, "delete")));
    for (kind, undo) in reservations.chain(JobKind::suspendable().map(|kind| (kind.api, "patch"))) {
        let line = |verb: &str| format!("{verb} {}.{} ", kind.plural, kind.group());
        assert!(["list", "watch", undo].iter().all(|verb| of_controller.contains(&line(verb))), "{kind:?}");
        assert!(["list", undo].iter().all(|verb| of_uninstall.contains(&line(verb))), "{kind:?}");
    }
}

#[test]
fn a_viewer_may_read_all_that_is_registered_and_write_nothing() {
    let role =
        installed("ClusterRole").into_iter().find(|role| object::name(role) == "batchgate-viewer").unwrap();
    let granted = lines(list(&role["rules"]), "verbs");
    let reservations = Backend::ALL.into_iter().filter_map(|backend| backend.versions().first().copied());
    for kind in reservations.chain(JobKind::all().map(|kind| kind.api)) {
        assert!(granted.contains(&format!("list {}.{} ", kind.plural, kind.group())), "{kind:?}");
    }
    assert!(granted.iter().all(|line| ["get ", "list ", "watch "].iter().any(|verb| line.starts_with(verb))));
}

#[test]
fn exactly_the_registered_job_kinds_are_sent_to_the_webhook() {
    let lines_of =
        |kind: ApiKind| ["CREATE", "UPDATE"].map(|verb| format!("{verb} {}.{} ", kind.plural, kind.group()));
    let registered: BTreeSet<_> = JobKind::all().flat_map(|kind| lines_of(kind.api)).collect();
    for (kind, name) in [("Validating", "jobs.batchgate.io"), ("Mutating", "hpc-jobs.batchgate.io")] {
        let configuration = installed(&format!("{kind}WebhookConfiguration")).remove(0);
        let webhook =
            list(&configuration["webhooks"]).iter().find(|webhook| webhook["name"] == name).unwrap();
        assert_eq!(lines(list(&webhook["rules"]), "operations"), registered, "{name}");
    }
}

#[test]
fn every_kind_that_can_be_suspended_is_sent_to_be_parked() {
    let configuration = installed("MutatingWebhookConfiguration").remove(0);
    let webhook =
        list(&configuration["webhooks"]).iter().find(|entry| entry["name"] == "parked-jobs.batchgate.io");
    let sent = lines(list(&webhook.unwrap()["rules"]), "operations");
    assert!(JobKind::suspendable().all(|kind| sent.contains(&format!(
        "CREATE {}.{} ",
        kind.api.plural,
        kind.api.group()
    ))));
}

#[test]
fn the_admission_policy_guards_every_mark_that_puts_a_pod_in_its_gang() {
    let policy = installed("ValidatingAdmissionPolicy")
        .into_iter()
        .find(|policy| object::name(policy) == names::CONFIGURATION)
        .unwrap()
        .to_string();
    let of_schedulers =
        Backend::ALL.into_iter().filter_map(|backend| Some(backend.scheduler.as_ref()?.gang_annotation));
    let ours = [
        names::GATE,
        names::GANG,
        names::QUEUE,
        names::BACKEND,
        names::PRIORITY_CLASS,
        names::CLIENT_MODE,
        names::TIME_LIMIT,
        names::ADMITTED_AT,
        names::FULL_SIZE,
        names::ZONES,
        names::NODE_RULES,
    ];
    for key in of_schedulers.chain(ours) {
        assert!(policy.contains(&format!("'{key}'")), "{key}");
    }
}
