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

    /// For a controller that joins. With a journal of its own, it would lead a second cluster under the same CA.
    pub fn check_standby(&self) -> Result<(), Error> {
        let why = "a controller that joins shares the cluster's journal, so set controller.database to that database";
        self.controller.database.url.as_ref().map(|_| ()).ok_or_else(|| Error::Join(why.into()))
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Layers, Origin};

    /// Each token is `CLUSTER:ROLES`, and a cluster's CA follows from its first letter. The answer has the clusters of
    /// the controller, dbd, the gateway and compute.
    fn clusters(mode: &str, tokens: &[&str]) -> Result<[String; 4], String> {
        let spell = |token: &&str| {
            let (cluster, roles) = token.split_once(':').unwrap();
            let (authority, roles) = (vec![cluster.as_bytes()[0]; 32], roles.parse().unwrap());
            Invitation { authority, roles, cluster: cluster.to_lowercase(), ..Invitation::default() }.spelled()
        };
        let mut layers = Layers::default();
        layers.set("snap.mode", mode, &Origin::Snap).unwrap();
        layers.set("join", &tokens.iter().map(spell).collect::<Vec<_>>().join(","), &Origin::Snap).unwrap();
        assert!(!crate::table::render(&layers).contains("stokehold1"));
        let settings = layers.settings().map_err(|error| error.to_string())?;
        Ok(Service::ALL.map(|service| settings.tokens(service).iter().map(|token| &*token.cluster).collect()))
    }

    #[test]
    fn a_host_belongs_to_the_first_cluster_and_only_dbd_to_more() {
        assert_eq!(clusters("compute", &["a:compute"]).unwrap(), ["", "", "a", "a"]);
        assert_eq!(clusters("compute,login", &["a:compute", "a:login"]).unwrap(), ["", "", "a", "a"]);
        assert_eq!(clusters("all", &["a:controller", "b:dbd"]).unwrap(), ["a", "ab", "a", "a"]);
        assert_eq!(clusters("dbd", &["a:dbd", "b:dbd", "a:dbd"]).unwrap(), ["", "ab", "a", "a"]);
        assert_eq!(clusters("all", &["b:dbd"]).unwrap(), ["", "b", "", ""]);
    }

    #[test]
    fn tokens_that_do_not_fit_the_mode_are_refused() {
        let cases: [(&str, &[&str], &str); 6] = [
            ("all", &["a:compute"], "Set snap.mode=compute"),
            ("compute,login", &["a:compute"], "--role compute,login"),
            ("compute", &["a:compute", "b:compute"], "a second cluster"),
            ("controller", &["b:dbd"], "a second cluster"),
            ("dbd", &["a:dbd", "A:dbd"], "two clusters are called a"),
            ("all", &["stokehold:dbd"], "two clusters are called stokehold"),
        ];
        for (mode, tokens, why) in cases {
            assert!(clusters(mode, tokens).unwrap_err().contains(why), "{mode} {tokens:?}");
        }
    }
}
