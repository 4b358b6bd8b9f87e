//! The bounds that a namespace's LimitRanges set on a pod.
//!
//! Follows `plugin/pkg/admission/limitranger/admission.go` in Kubernetes 1.34.

use serde_json::Value;

use crate::{
    gang::{
        quantity::Quantity,
        resources::Resources,
        shape::{PodShape, Requirements},
    },
    object,
};

crate::typed! {
    struct Spec { limits: Vec<Item> }
    struct Item { r#type: String, min: Value, max: Value, max_limit_request_ratio: Value }
}

/// One item of a LimitRange.
pub struct Bounds {
    /// Otherwise they are for each container.
    are_for_whole_pod: bool,
    pub min: Resources,
    max: Resources,
    pub max_ratio: Resources,
}

impl Bounds {
    pub fn all_of(limit_range: &Value) -> Vec<Self> {
        let mut items = object::read::<Spec>(object::spec(limit_range)).limits;
        items.retain(|item| item.r#type == "Pod" || item.r#type == "Container");
        let read = |item: &Item| Self {
            are_for_whole_pod: item.r#type == "Pod",
            min: Resources::stored(&item.min),
            max: Resources::stored(&item.max),
            max_ratio: Resources::stored(&item.max_limit_request_ratio),
        };
        items.iter().map(read).collect()
    }

    pub fn allow(&self, pod: &PodShape) -> bool {
        if self.are_for_whole_pod {
            return self.hold_for(&Requirements { requests: pod.requests(), limits: pod.limits() });
        }
        pod.all_containers().all(|container| self.hold_for(&container.resources))
    }

    fn hold_for(&self, Requirements { requests, limits }: &Requirements) -> bool {
        let is_within_ratio = |(name, ratio): (&str, Quantity)| {
            let [request, limit] = [requests, limits].map(|amounts| amounts.get(name).unwrap_or_default());
            !request.is_zero()
                && !limit.is_zero()
                && limit.part_of(request) <= ratio.part_of(Quantity::units(1))
        };
        self.min.within(requests)
            && limits.above(&self.max).is_empty()
            && self.max_ratio.iter().all(is_within_ratio)
    }
}
