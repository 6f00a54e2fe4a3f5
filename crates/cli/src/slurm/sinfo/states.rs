//! `sinfo --states`: `idle,mix`, `idle&drain`, `idle&~drain`.

use std::str::FromStr;

use api::nodes::{Base, RebootFlag, State};
use model::{ParseError, PowerState};

type Test = fn(State) -> bool;

/// A word may be cut short, and then stands for the first that begins so.
const WORDS: &[(&[&str], Test)] = &[
    (&["down"], |state| state.base == Base::Down),
    (&["idle"], |state| state.base == Base::Idle),
    (&["allocated"], |state| matches!(state.base, Base::Allocated | Base::Mixed)),
    (&["mixed"], |state| state.base == Base::Mixed),
    (&["drain"], |state| state.drain),
    (&["drained"], |state| state.drain && !state.is_busy()),
    (&["draining", "drng"], |state| state.drain && state.is_busy()),
    (&["no_respond", "not_responding"], |state| state.lost),
    (&["completing"], |state| state.completing),
    (&["fail"], |state| state.fail),
    (&["failing", "failg"], |state| state.fail && state.is_busy()),
    (&["all"], |_| true),
    (&["reserved", "resv"], |state| state.reserved),
    (&["maint", "maintenance"], |state| state.maintenance),
    (&["powered_down"], |state| state.power == PowerState::Asleep),
    (&["powering_down"], |state| state.power == PowerState::PoweringDown),
    (&["power_down", "pow_dn"], |state| state.awaits_power_down || state.power == PowerState::PoweringDown),
    (&["powering_up", "power_up", "pow_up"], |state| state.power == PowerState::PoweringUp),
    (&["future", "futr"], |state| state.base == Base::Future),
    (&["cloud"], |state| state.cloud),
    (&["reboot_requested"], |state| state.reboot == Some(RebootFlag::Requested)),
    (&["reboot_issued", "reboot^"], |state| state.reboot == Some(RebootFlag::Issued)),
    // Scripts may ask for these, though no node is ever in them.
    (&["unknown", "perfctrs", "npc", "inval", "blocked", "planned", "plnd"], |_| false),
];

const EXPECTED: &str = "a node's state, such as idle, mixed, allocated, completing, drain, down, maint or powered_down";

/// A node must give the wanted answer to every test of one of the lists.
#[derive(Debug, Default)]
pub struct States(Vec<Vec<(Test, bool)>>);

pub fn names() -> impl Iterator<Item = &'static str> {
    WORDS.iter().flat_map(|(names, _)| names.iter().copied())
}

impl FromStr for States {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        let choices = text.split(',').filter(|choice| !choice.trim().is_empty());
        choices.map(|choice| choice.split('&').map(test).collect()).collect::<Result<_, _>>().map(Self)
    }
}

fn test(given: &str) -> Result<(Test, bool), ParseError> {
    let opposite = given.trim().strip_prefix('~');
    let word = opposite.unwrap_or(given).trim().to_ascii_lowercase();
    let find = |fits: &dyn Fn(&str) -> bool| WORDS.iter().find(|(names, _)| names.iter().any(|name| fits(name)));
    let found = find(&|name| name == word).or_else(|| find(&|name| !word.is_empty() && name.starts_with(&word)));
    found.map(|(_, test)| (*test, opposite.is_none())).ok_or_else(|| ParseError::malformed(given, EXPECTED))
}

impl States {
    pub fn add(&mut self, more: Self) {
        self.0.extend(more.0);
    }

    pub fn allow(&self, state: State) -> bool {
        self.0.iter().any(|tests| tests.iter().all(|(test, wanted)| test(state) == *wanted))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const DRAINING: State = State {
        maintenance: false,
        reboot: None,
        awaits_power_down: false,
        cloud: false,
        power: PowerState::Awake,
        fail: false,
        lost: false,
        completing: false,
        drain: true,
        reserved: true,
        base: Base::Mixed,
    };

    #[test]
    fn commas_offer_a_choice_and_ampersands_ask_for_all() {
        let allows = |text: &str| text.parse::<States>().unwrap().allow(DRAINING);
        for text in ["DRAIN", "drng", "alloc", "al", "idle,mix", "mix&drain", "all", "resv", "~idle", "mix&~down"] {
            assert!(allows(text), "{text}");
        }
        for text in ["drained", "idle&drain", "maint", "powered_down", "d", "", "mix&~drain"] {
            assert!(!allows(text), "{text}");
        }
    }

    proptest! {
        #![proptest_config(model::seeded!(512))]

        #[test]
        fn any_list_is_refused_or_allows_what_one_of_its_parts_does(text in "(idle|mix|dra|in|,|&| |é){0,6}") {
            let parts: Result<Vec<States>, _> = text.split(',').map(str::parse).collect();
            let by_parts = parts.map(|parts| parts.iter().any(|part| part.allow(DRAINING)));
            prop_assert_eq!(text.parse::<States>().map(|states| states.allow(DRAINING)), by_parts);
        }
    }
}
