//! What `join` and `snap.mode` mean together: which cluster each of a host's services belongs to.

use model::{Invitation, Roles};

use crate::{Error, Service, Settings};

const DBD: Roles = Roles { dbd: true, compute: false, login: false, controller: false };

impl Settings {
    /// The roles that `service` cannot do without.
    pub fn needs(&self, service: Service) -> Roles {
        let (mode, none) = (self.mode.roles(), Roles::default());
        match service {
            Service::Controller => Roles { controller: true, ..none },
            Service::Dbd => DBD,
            Service::Gateway => Roles { login: mode.login, ..none },
            Service::Compute => Roles { compute: mode.compute, ..none },
        }
    }

    /// Whether its controller is no other cluster's standby, as far as the tokens tell.
    pub fn keeps_own_cluster(&self) -> bool {
        self.mode.runs(Service::Controller) && !self.join.first().is_some_and(|token| token.roles.controller)
    }

    /// One for each cluster that `service` joins. The host belongs to the first token's, and only dbd serves more.
    pub fn tokens(&self, service: Service) -> Vec<&Invitation> {
        let home = self.join.first().filter(|_| !self.keeps_own_cluster()).map(|token| &token.authority);
        let mut tokens: Vec<&Invitation> = Vec::new();
        for token in self.join.iter().filter(|token| token.roles.covers(self.needs(service))) {
            let is_new = tokens.iter().all(|earlier| earlier.authority != token.authority);
            if is_new && (service == Service::Dbd || home == Some(&token.authority)) {
                tokens.push(token);
            }
        }
        tokens
    }

    pub(crate) fn check_join(&self) -> Result<(), Error> {
        let Some(first) = self.join.first().filter(|_| !self.mode.is_none()) else { return Ok(()) };
        let (own, mode) = (self.keeps_own_cluster(), self.mode.roles());
        let at_home = |service| self.tokens(service).iter().any(|token| token.authority == first.authority);
        let is_served = Service::ALL.into_iter().filter(|service| self.mode.runs(*service)).all(at_home);
        if if own { first.roles != DBD } else { !is_served } {
            let roles = first.roles;
            return Err(Error::Join(format!(
                "wrong role: the token is for {roles}, and snap.mode has {mode}. Set snap.mode={roles} with it, or \
                 make one with `stokehold token --role {mode}`"
            )));
        }
        for (at, token) in self.join.iter().enumerate() {
            let (name, is_home) = (&token.cluster, !own && token.authority == first.authority);
            if !(is_home || mode.dbd && token.roles.covers(DBD)) {
                return Err(Error::Join(format!(
                    "the token of {name} is for a second cluster, which needs the role dbd, in it and in snap.mode"
                )));
            }
            let is_twin = |other: &Invitation| other.cluster == *name && other.authority != token.authority;
            if self.join[..at].iter().any(is_twin) || own && *name == self.cluster_name {
                return Err(Error::Join(format!("two clusters are called {name}; give each its own cluster-name")));
            }
        }
        Ok(())
    }
}
