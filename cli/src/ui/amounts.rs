//! Amounts as the page shows them: rounded, and as parts of a bar. The browser parses no quantity.

use batchgate_model::gang::{
    quantity::Quantity,
    resources::{CPU, MEMORY, Resources},
};
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Bar {
    resource: String,
    used: String,
    /// None if there is no limit.
    quota: Option<String>,
    demand: Option<String>,
    /// The bar's length is the quota. These two parts never add up to more.
    used_part: f64,
    demand_part: f64,
}

/// One for each resource that the queue limits, or that its jobs ask for.
pub fn bars(quota: &Resources, used: &Resources, demand: &Resources) -> Vec<Bar> {
    let named = used.clone().plus(demand).without_pods().without_zeros().plus(quota);
    let bar = |(name, _)| {
        let limit = quota.get(name);
        let [used, demand] = [used, demand].map(|amounts| amounts.get(name).unwrap_or_default());
        let part = |amount: Quantity| match limit {
            Some(limit) if !amount.is_zero() => amount.part_of(limit).min(1.0),
            _ => 0.0,
        };
        Bar {
            resource: name.to_owned(),
            used: rounded(name, used),
            quota: limit.map(|limit| rounded(name, limit)),
            demand: (!demand.is_zero()).then(|| rounded(name, demand)),
            used_part: part(used),
            demand_part: part(demand).min(1.0 - part(used)),
        }
    };
    named.iter().map(bar).collect()
}

/// Such as `2.5 cpu, 4.1Gi, 2 gpu`.
pub fn size(requests: &Resources) -> String {
    let part = |(name, amount)| match name {
        MEMORY => rounded(name, amount),
        _ => format!("{} {}", rounded(name, amount), name.rsplit('/').next().unwrap_or(name)),
    };
    requests.iter().map(part).collect::<Vec<_>>().join(", ")
}

fn rounded(name: &str, amount: Quantity) -> String {
    let units = [("Ti", 1 << 20), ("Gi", 1 << 10), ("Mi", 1)];
    let unit = units.into_iter().find(|(_, mebibytes)| amount >= Quantity::mebibytes(*mebibytes));
    match (name, unit) {
        (CPU, _) => amount.part_of(Quantity::units(1)).to_string(),
        (MEMORY, Some((suffix, mebibytes))) => {
            format!("{}{suffix}", (amount.part_of(Quantity::mebibytes(mebibytes)) * 10.0).round() / 10.0)
        }
        _ => Resources::from_iter([(name, amount)]).spelled().map(|(_, exact)| exact).collect(),
    }
}
