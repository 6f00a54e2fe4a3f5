//! What `join` and `snap.mode` mean together: which cluster each of a host's services belongs to.

use model::{Invitation, Roles};

use crate::{Error, JoinError, Service, Settings};

const ONLY_DBD: Roles = Roles { dbd: true, compute: false, login: false, controller: false };

impl Settings {
    /// The roles that `service` cannot do without.
    pub fn needs(&self, service: Service) -> Roles {
        let mode = self.mode.roles();
        let none = Roles::default();
        match service {
            Service::Controller => Roles { controller: true, ..none },
            Service::Dbd => ONLY_DBD,
            Service::Gateway => Roles { login: mode.login, ..none },
            Service::Compute => Roles { compute: mode.compute, ..none },
        }
    }

    /// Whether its controller is no other cluster's standby, as far as the tokens tell.
    pub fn keeps_own_cluster(&self) -> bool {
        self.mode.runs(Service::Controller) && !self.join.first().is_some_and(|token| token.roles.controller)
    }

    /// The id of the cluster that the host has joined: the first token's. None if it keeps its own.
    fn home_cluster(&self) -> Option<&[u8]> {
        if self.keeps_own_cluster() {
            return None;
        }
        self.join.first().map(Invitation::cluster_id)
    }

    /// One for each cluster that `service` joins. The host belongs to the first token's, and only dbd serves more.
    pub fn tokens(&self, service: Service) -> Vec<&Invitation> {
        let home = self.home_cluster();
        let mut tokens: Vec<&Invitation> = Vec::new();
        for token in self.join.iter().filter(|token| token.roles.covers(self.needs(service))) {
            let is_new = tokens.iter().all(|earlier| earlier.cluster_id() != token.cluster_id());
            if is_new && (service == Service::Dbd || home == Some(token.cluster_id())) {
                tokens.push(token);
            }
        }
        tokens
    }

    /// For a controller that joins. With a journal of its own, it would lead a second cluster under the same CA.
    pub fn check_standby(&self) -> Result<(), Error> {
        if self.controller.database.url.is_none() {
            return Err(JoinError::StandbyWithoutDatabase.into());
        }
        Ok(())
    }

    pub(super) fn check_join(&self) -> Result<(), JoinError> {
        let Some(first) = self.join.first() else { return Ok(()) };
        if self.mode.is_none() {
            return Ok(());
        }
        let mode = self.mode.roles();
        if !self.fits_mode(first) {
            return Err(JoinError::WrongRole { token: first.roles, mode });
        }
        for (index, token) in self.join.iter().enumerate() {
            let is_for_home = self.home_cluster() == Some(token.cluster_id());
            let is_for_dbd = mode.dbd && token.roles.covers(ONLY_DBD);
            if !is_for_home && !is_for_dbd {
                return Err(JoinError::SecondCluster(token.cluster.clone()));
            }
            let is_namesake =
                |other: &Invitation| other.cluster == token.cluster && other.cluster_id() != token.cluster_id();
            let has_own_name = self.keeps_own_cluster() && token.cluster == self.cluster_name;
            if has_own_name || self.join[..index].iter().any(is_namesake) {
                return Err(JoinError::DuplicateClusterName(token.cluster.clone()));
            }
        }
        Ok(())
    }

    /// A host with a cluster of its own can only lend its dbd. Any other must get every service into the first
    /// token's cluster.
    fn fits_mode(&self, first: &Invitation) -> bool {
        if self.keeps_own_cluster() {
            return first.roles == ONLY_DBD;
        }
        let is_admitted = |service| self.tokens(service).iter().any(|token| token.cluster_id() == first.cluster_id());
        Service::ALL.into_iter().filter(|service| self.mode.runs(*service)).all(is_admitted)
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
            let authority = vec![cluster.as_bytes()[0]; 32];
            let roles = roles.parse().unwrap();
            proto::invitation::to_word(&Invitation {
                authority,
                roles,
                cluster: cluster.to_lowercase(),
                ..Invitation::default()
            })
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
