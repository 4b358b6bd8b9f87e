//! Which shrunk drivers may start in a namespace where no line keeps room for their executors any longer.
//!
//! If each started as soon as its own pod fitted, the drivers would fill the ResourceQuota, and none would finish.

use serde_json::Value;

use super::{
    pod::{self, APP_ID_LABEL, Kind, ROLE_LABEL},
    submitted::Submitted,
};
use crate::{
    apis,
    facts::{Facts, Known, Lookup},
    gang::{full_size, resources::Resources, shape::PodShape},
    kind::measure::read_as_stored,
    object::{
        self, label,
        pod::{NOT_ENDED, Pod},
    },
    quota::{self, Limit},
};

/// The uids of the oldest shrunk drivers whose whole jobs fit beside those that have started.
pub fn drivers_with_room(namespace: &str, facts: &Facts) -> Known<Vec<String>> {
    let limits = Limit::fetch(namespace, facts)?;
    let live = facts.look_up(apis::POD, namespace, Lookup::Fields(ROLE_LABEL, NOT_ENDED.to_owned()))?;
    let pods = live.map(object::list).unwrap_or_default();
    let mut drivers = Vec::from_iter(pods.iter().filter(|pod| Kind::of(pod) == Some(Kind::Driver)));
    drivers.retain(|driver| !object::is_terminating(driver));
    drivers.sort_by_cached_key(|driver| {
        (full_size::is_shrunk(driver), object::created(driver), object::name(driver))
    });

    let (mut promised, mut with_room) = (Resources::default(), Vec::new());
    for driver in drivers {
        let size = charge_of_job(driver, facts)?;
        let of_job = pods.iter().filter(|pod| label(pod, APP_ID_LABEL) == label(driver, APP_ID_LABEL));
        let rest = size.minus(&of_job.map(|pod| quota::charge(&PodShape::stored(pod))).sum());
        if quota::never_fits(&limits, Some(&size)).is_some() {
            continue;
        }
        if full_size::is_shrunk(driver) {
            if !quota::has_room(&limits, &rest, &promised) {
                break;
            }
            with_room.push(object::uid(driver).to_owned());
        }
        promised = promised.plus(&rest);
    }
    Ok(with_room)
}

/// That of the driver alone, if the job's size cannot be read.
fn charge_of_job(driver: &Value, facts: &Facts) -> Known<Resources> {
    let namespace = object::namespace(driver);
    if let Some(name) = pod::conf_map(&Pod::read(driver))
        && let Some(conf_map) = facts.get(apis::CONFIG_MAP, namespace, name)?
        && let job = Submitted::gather(driver, conf_map, facts)?
        && let Ok(gang) = read_as_stored(|faults| job.gang(faults), namespace, facts)?
    {
        return Ok(quota::charge_of_gang(&gang));
    }
    Ok(quota::charge(&PodShape::stored(&full_size::restored(driver))))
}
