//! Which devices a request comes to.

use crate::{Gres, GresScope, Resources};

impl Resources {
    /// How many devices of this name, of all kinds, are asked for each job, node, socket or task.
    pub fn devices_per(&self, per: GresScope, name: &str) -> Option<u32> {
        let requests = self.gres.iter().filter(|request| request.per == per && request.gres.name == name);
        requests.map(|request| request.gres.count).reduce(u32::saturating_add)
    }

    /// The devices that meet every request, where `count` says what a request comes to. Those with a kind come first.
    ///
    /// Requests of one scope add up. Those of different scopes, such as `--gpus-per-node` and `--gpus-per-task`,
    /// describe the same devices.
    pub fn devices(&self, count: impl Fn(&Gres, GresScope) -> u32) -> Vec<Gres> {
        let most = |is_meant: &dyn Fn(&Gres) -> bool| {
            let of_scope = |per: &GresScope| {
                let requests = self.gres.iter().filter(|request| request.per == *per && is_meant(&request.gres));
                requests.map(|request| count(&request.gres, *per)).fold(0, u32::saturating_add)
            };
            GresScope::ALL.iter().map(of_scope).max().unwrap_or(0)
        };
        let asked = || self.gres.iter().map(|request| &request.gres);
        let typed = asked().filter(|gres| gres.kind.is_some());
        let plain = asked().filter(|gres| gres.kind.is_none());
        let mut devices: Vec<Gres> = Vec::new();
        for gres in typed.chain(plain) {
            let is_alike = |other: &Gres| other.name == gres.name && other.kind == gres.kind;
            if devices.iter().any(is_alike) {
                continue;
            }
            let count = if gres.kind.is_some() {
                most(&is_alike)
            } else {
                let with_kind = devices.iter().filter(|other| other.name == gres.name).map(|other| other.count);
                most(&|other| other.name == gres.name).saturating_sub(with_kind.fold(0, u32::saturating_add))
            };
            devices.push(Gres { count, ..gres.clone() });
        }
        devices
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::GresRequest;
    use crate::grammar::gres;

    fn for_two_tasks(per_node: &str, per_task: &str) -> String {
        let mut resources = Resources::default();
        for (list, per) in [(per_node, GresScope::Node), (per_task, GresScope::Task)] {
            resources.gres.extend(gres::list(list).unwrap().into_iter().map(|gres| GresRequest { gres, per }));
        }
        let devices = resources.devices(|gres, per| if per == GresScope::Task { gres.count * 2 } else { gres.count });
        devices.iter().filter(|gres| gres.count > 0).map(Gres::to_string).collect::<Vec<_>>().join(",")
    }

    #[test]
    fn requests_of_different_scopes_describe_the_same_devices() {
        assert_eq!(for_two_tasks("gpu:2", "gpu:1"), "gpu:2");
        assert_eq!(for_two_tasks("gpu:a100:2", "gpu:1"), "gpu:a100:2");
        assert_eq!(for_two_tasks("gpu:3,fpga", "gpu:a100:1"), "gpu:a100:2,gpu:1,fpga:1");
        assert_eq!(for_two_tasks("gpu:1,gpu:a100:1", ""), "gpu:a100:1,gpu:1");
    }
}
