//! What the compute daemon needs of the settings.

use std::path::PathBuf;

use config::Settings;

pub struct Paths {
    pub state: PathBuf,
    pub socket: PathBuf,
    pub gateway_socket: PathBuf,
    pub helper: Option<PathBuf>,
    pub helper_permit: Option<PathBuf>,
}

pub fn options(paths: Paths, settings: Settings) -> compute::Options {
    let Paths { state, socket, gateway_socket, helper, helper_permit } = paths;
    let (controller, tariff) = (settings.controller_address(), settings.prices.tariff());
    let config::Compute { name: _, listen, address, cpus, memory, gres, features, weight, bind_cpus } =
        settings.compute;
    compute::Options {
        state,
        controller,
        listen,
        address,
        socket,
        gateway_socket,
        helper,
        helper_permit,
        offer: settings.mode.offers_node(),
        cpus,
        memory,
        gres,
        features,
        weight,
        tariff,
        bind_cpus,
    }
}
