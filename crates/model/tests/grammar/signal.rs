use proptest::prelude::*;
use stokehold_model::{Signal, TimeLimitSignal, seeded};

use crate::{reads, refuses};

#[test]
fn a_signal_is_a_name_with_or_without_sig_or_a_number() {
    reads::<Signal>(&[("usr1", "SIGUSR1"), ("SIGTERM", "SIGTERM"), ("9", "SIGKILL"), ("18", "SIGCONT")]);
    reads::<Signal>(&[("0", "signal 0"), ("31", "SIGSYS"), ("64", "signal 64")]);
    refuses::<Signal>(&["", "SIG", "65", "-9", "RTMIN"]);
}

#[test]
fn a_warning_comes_a_minute_ahead_unless_it_says_otherwise() {
    for (text, signal, seconds_before, batch_only) in
        [("USR1", 10, 60, false), ("B:USR2@30", 12, 30, true), ("R:15@0", 15, 0, false), ("RB:sigint@5", 2, 5, true)]
    {
        assert_eq!(text.parse(), Ok(TimeLimitSignal { signal: Signal(signal), seconds_before, batch_only }));
    }
    refuses::<TimeLimitSignal>(&["", "0", "B:", "@30", "X:USR1", "USR1@-1", "USR1@99999999999"]);
}

proptest! {
    #![proptest_config(seeded!(128))]

    #[test]
    fn a_warning_reads_back_by_its_signals_name(number in 1..32_u32, seconds_before in any::<u32>()) {
        let warning = TimeLimitSignal { signal: Signal(number), seconds_before, batch_only: true };
        prop_assert_eq!(format!("B:{}@{seconds_before}", warning.signal).parse(), Ok(warning));
    }
}
