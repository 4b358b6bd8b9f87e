//! The built-in backend: a gang's claims on the controller's own [`queues`](crate::queues).

use std::collections::BTreeMap;

use anyhow::Result;
use async_trait::async_trait;
use batchgate_model::{backend::Request, gang::Slot, lifecycle::Standing};

use super::Reservations;
use crate::reconcile::Look;

pub struct Claims<'a>(pub &'a Look<'a>);

#[async_trait(?Send)]
impl Reservations for Claims<'_> {
    fn standings(&self) -> BTreeMap<Slot, Standing> {
        let Look { controller, key, .. } = self.0;
        controller.queues.standings(key, &controller.config())
    }

    async fn create(&self, request: &Request) -> Result<()> {
        self.0.controller.queues.join(self.0, request);
        Ok(())
    }

    async fn resize(&mut self, request: &Request) -> Result<()> {
        let Look { controller, key, .. } = self.0;
        controller.queues.resize(key, request.gang.shares(), &controller.waker);
        Ok(())
    }

    async fn shrink(&mut self, role: &str, pods: u32) -> Result<()> {
        let Look { controller, key, .. } = self.0;
        controller.queues.shrink(key, role, pods, &controller.waker);
        Ok(())
    }

    async fn withdraw(&self, slot: &Slot) -> Result<()> {
        let Look { controller, key, .. } = self.0;
        controller.queues.leave(((*key).clone(), slot.clone()), &controller.waker);
        Ok(())
    }
}
