//! A gang that has not started stays out of its queue while it names a priority class that it may not have.
//!
//! The webhook refuses most such jobs. It cannot see an admission policy, or a rule that is made while a job waits.

use super::{Observed, Surroundings};
use crate::{
    apis,
    facts::{Facts, Known, Lookup},
    fault::{Refusal, Setting},
    gang::{
        Gang, Role,
        lifecycle::{Admission, Comeback},
        member::{Class, Member},
        notice::Notice,
        pods,
    },
    kind::{self, Subject},
    queue::{
        Backend,
        classes::{self, NamedClass},
    },
};

/// Why the gang must not start. A gang that has started is left alone, under whatever rules it did so.
pub(super) fn observe(
    seen: &Observed,
    around: Surroundings,
    backend: Backend,
    facts: &Facts,
) -> Known<Option<Notice>> {
    let gang = seen.gang;
    let is_coming =
        pods::leader(&gang.pods).is_some() || seen.evicted.comeback == Some(Comeback::WhenResumed);
    // Thousands of gangs go back into their lines at once. Each is checked before it starts.
    if !is_coming || pods::has_started(&gang.pods) || seen.recalled.is_some() {
        return Ok(None);
    }
    // The costly checks are made as a gang joins its queue and as it starts, and not while it is in line.
    let is_in_line = matches!(gang.admission(), Admission::Waiting(_) | Admission::Evicted { .. });
    let size = if is_in_line { Gang { roles: Vec::new() } } else { size(seen, around, facts)? };

    let of_job = seen.marks().and_then(|marks| marks.priority_class).as_deref().map(NamedClass::of_marks);
    let of_roles = size.roles.iter().filter_map(NamedClass::of_role);
    let named: Vec<_> = of_job.iter().cloned().chain(of_roles).collect();
    if named.is_empty() {
        return Ok(None);
    }
    let lookup = if is_in_line { Lookup::Shared } else { Lookup::Named };
    let Some(namespace) = facts.look_up(apis::NAMESPACE, "", lookup(gang.key.namespace.clone()))? else {
        return Ok(None);
    };
    if let Some(refusal) = classes::refusal(&named, namespace, backend, facts)? {
        return Ok(Some(Notice::class_forbidden(refusal)));
    }
    if is_in_line {
        return Ok(None);
    }
    if let Some(too_large) = classes::never_fits(&size, &gang.key.namespace, facts)? {
        return Ok(Some(too_large));
    }
    if let Some(class) = &of_job
        && let Some(refusal) = try_job_class(seen, class.setting(), backend, facts)?
    {
        return Ok(Some(Notice::class_forbidden(refusal)));
    }
    Ok(try_role_classes(seen, &size, facts)?.map(Notice::class_forbidden))
}

/// A driver's reservation stands for its size, and knows no classes. So a gang that is about to get placeholders
/// is measured again. Of any other such gang, the leader is all that is known.
fn size(seen: &Observed, around: Surroundings, facts: &Facts) -> Known<Gang> {
    let Observed { gang, now, .. } = *seen;
    let known = seen.size().gang().or(around.room.wants.as_ref().map(|wants| &wants.gang));
    if let Some(size) = known {
        return Ok(size.clone());
    }
    let Some(speaker) = pods::leader(&gang.pods) else { return Ok(Gang { roles: Vec::new() }) };
    if seen.hold.is_some() && gang.admission().lets_pods_start() {
        let namespace = &gang.key.namespace;
        let subject = Subject { namespace, pods: &gang.pods, speaker, is_reserved: false, now };
        if let Some(size) = kind::measure(&subject, facts)?.size.gang() {
            return Ok(size.clone());
        }
    }
    Ok(Gang::alone(speaker))
}

/// Asks the API server whether the gang's leader could have had the class that is to order its job.
pub(super) fn try_job_class(
    seen: &Observed,
    class: &Setting,
    backend: Backend,
    facts: &Facts,
) -> Known<Option<Refusal>> {
    let Some(leader) = pods::leader(&seen.gang.pods) else { return Ok(None) };
    let found = backend.priority(&class.value, Lookup::Shared, facts)?;
    if !found.is_some_and(|priority| matches!(priority.class, Class::OfPods(_))) {
        return Ok(None);
    }
    let mut role = Role::new(&leader.role, 1, 1, leader.shape.clone());
    role.shape.needs.priority_class = Some(class.value.clone());
    match kind::refusal_for_its_class(&role, leader, &seen.gang.key.namespace, facts)? {
        // The class's quota wants a request or a limit that the leader lacks. Another pod could state it.
        Some(answer) if answer.contains("failed quota") => Ok(None),
        Some(answer) => Ok(Some(classes::refused_by_api_server(class, answer))),
        None => Ok(None),
    }
}

/// The same for each role of which no pod has shown yet that it can be created.
fn try_role_classes(seen: &Observed, size: &Gang, facts: &Facts) -> Known<Option<Refusal>> {
    let gang = seen.gang;
    let Some(leader) = pods::leader(&gang.pods) else { return Ok(None) };
    for role in &size.roles {
        let is_of_role = |pod: &Member| pod.role == role.name && pod.needs_quota();
        if let Some(class) = NamedClass::of_role(role)
            && !gang.pods.iter().any(is_of_role)
            && let Some(answer) = kind::refusal_for_its_class(role, leader, &gang.key.namespace, facts)?
        {
            return Ok(Some(classes::refused_by_api_server(class.setting(), answer)));
        }
    }
    Ok(None)
}
