//! Items in order, none lost and none repeated, over connections that break. It does no I/O of its own.

use std::collections::VecDeque;

use ipc::connection::Connection;
use ipc::watch::Ready;
use proto::frame;

use super::{Item, Packet};

/// Frames are added to a connection's buffer until it holds this much.
const BATCH: usize = 128 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the other end of the stream is out of step with this one")]
pub struct OutOfStep;

#[derive(Debug, Default)]
pub struct Channel {
    /// Framed. The first has the number `acknowledged`.
    unacknowledged: VecDeque<Vec<u8>>,
    acknowledged: u64,
    /// How many of them this connection has been given.
    transmitted: usize,
    received: u64,
    /// What this connection has been told of `received`.
    confirmed: u64,
}

impl Channel {
    /// Every item is far smaller than a frame may be.
    pub fn send(&mut self, item: Item) {
        let number = self.acknowledged + self.unacknowledged.len() as u64;
        let mut framed = Vec::new();
        if frame::encode(&Packet { received: None, number: Some(number), item: Some(item) }, &mut framed).is_ok() {
            self.unacknowledged.push_back(framed);
        }
    }

    /// Whether the other end is known to have everything that was sent.
    pub fn is_settled(&self) -> bool {
        self.unacknowledged.is_empty()
    }

    /// Whatever the last connection was given may have been lost with it.
    pub fn reconnected(&mut self) {
        self.transmitted = 0;
        self.confirmed = 0;
    }

    /// Tops up the connection's buffer.
    pub fn transmit(&mut self, buffer: &mut Vec<u8>) {
        if buffer.len() < BATCH && self.confirmed < self.received {
            self.confirmed = self.received;
            let _ = frame::encode(&Packet { received: Some(self.received), number: None, item: None }, buffer);
        }
        while buffer.len() < BATCH
            && let Some(framed) = self.unacknowledged.get(self.transmitted)
        {
            buffer.extend_from_slice(framed);
            self.transmitted += 1;
        }
    }

    /// The packet's item, unless it has been seen before.
    pub fn receive(&mut self, packet: Packet) -> Result<Option<Item>, OutOfStep> {
        let newly = packet.received.unwrap_or(0).saturating_sub(self.acknowledged);
        let count = usize::try_from(newly).ok().filter(|&count| count <= self.unacknowledged.len()).ok_or(OutOfStep)?;
        self.unacknowledged.drain(..count);
        self.acknowledged += newly;
        self.transmitted = self.transmitted.saturating_sub(count);
        match packet.number {
            Some(number) if number > self.received => Err(OutOfStep),
            Some(number) if number == self.received => {
                self.received += 1;
                Ok(packet.item)
            }
            _ => Ok(None),
        }
    }

    /// What has arrived on a connection.
    pub fn read(&mut self, connection: &mut Connection, ready: &Ready) -> Result<Vec<Item>, OutOfStep> {
        connection.fill(ready);
        let mut items = Vec::new();
        while let Some(packet) = connection.take() {
            items.extend(self.receive(packet)?);
        }
        Ok(items)
    }

    /// Writes until there is nothing more to say, or the connection takes no more.
    pub fn write(&mut self, connection: &mut Connection) {
        loop {
            connection.flush();
            if !connection.outbox.is_empty() {
                return;
            }
            self.transmit(&mut connection.outbox);
            if connection.outbox.is_empty() {
                return;
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proto::Message;

    use super::*;
    use crate::stream::{CHUNK, Debt, Input, Window};

    /// Sends numbered data within its window, and takes the other's in when it pleases.
    struct End {
        channel: Channel,
        in_flight: Vec<u8>,
        arrived: Vec<u8>,
        window: Window,
        debt: Debt,
        held: VecDeque<usize>,
        sent: u32,
        got: u32,
    }

    #[derive(Clone, Copy, Debug)]
    enum Move {
        Send(usize),
        Carry(usize),
        PassOn,
        Cut,
    }

    impl End {
        fn new() -> Self {
            Self {
                channel: Channel::default(),
                in_flight: Vec::new(),
                arrived: Vec::new(),
                window: Window::for_output(usize::MAX),
                debt: Debt::default(),
                held: VecDeque::new(),
                sent: 0,
                got: 0,
            }
        }

        fn make(&mut self, step: Move, other: &mut Self) {
            match step {
                Move::Send(length) if self.window.is_open() => {
                    self.window.spend(length);
                    self.channel
                        .send(Item::Input(Input { bytes: vec![self.sent as u8; length], rank: Some(self.sent) }));
                    self.sent += 1;
                }
                Move::Send(_) => {}
                Move::Carry(most) => {
                    self.channel.transmit(&mut self.in_flight);
                    other.arrived.extend_from_slice(&self.in_flight[..most.min(self.in_flight.len())]);
                    self.in_flight.drain(..most.min(self.in_flight.len()));
                    other.take_in();
                }
                Move::PassOn => {
                    if let Some(credit) = self.held.pop_front().and_then(|length| self.debt.add(length)) {
                        self.channel.send(credit);
                    }
                }
                Move::Cut => {
                    for end in [self, other] {
                        end.in_flight.clear();
                        end.arrived.clear();
                        end.channel.reconnected();
                    }
                }
            }
        }

        fn take_in(&mut self) {
            while let Some(body) = frame::first(&self.arrived).unwrap() {
                let packet = Packet::decode(body).unwrap();
                self.arrived.drain(..frame::HEADER + body.len());
                match self.channel.receive(packet).unwrap() {
                    Some(Item::Input(input)) => {
                        assert_eq!(input.rank, Some(self.got));
                        assert!(input.bytes == vec![self.got as u8; input.bytes.len()]);
                        self.got += 1;
                        self.held.push_back(input.bytes.len());
                        assert!(self.held.iter().sum::<usize>() <= 3 * CHUNK);
                    }
                    Some(Item::Credit(credit)) => self.window.refund(credit),
                    other => assert_eq!(other, None),
                }
            }
        }
    }

    fn moves() -> impl Strategy<Value = Vec<(bool, Move)>> {
        let size = || prop_oneof![0..40_usize, 0..=CHUNK];
        let one = prop_oneof![
            4 => size().prop_map(Move::Send), 6 => size().prop_map(Move::Carry), 2 => Just(Move::PassOn), 1 => Just(Move::Cut),
        ];
        prop::collection::vec((any::<bool>(), one), 0..200)
    }

    proptest! {
        #![proptest_config(model::seeded!(256))]

        #[test]
        fn however_it_is_cut_everything_arrives_once_in_order_and_within_the_window(moves in moves()) {
            let mut left = End::new();
            let mut right = End::new();
            let calm = [Move::Carry(usize::MAX), Move::PassOn].into_iter().flat_map(|step| [(true, step), (false, step)]);
            for (is_left, step) in moves.into_iter().chain(calm.cycle().take(1000)) {
                if is_left { left.make(step, &mut right) } else { right.make(step, &mut left) }
            }
            prop_assert_eq!((left.got, right.got), (right.sent, left.sent));
            prop_assert!([left, right].iter().all(|end| end.channel.is_settled() && end.window.is_open()));
        }
    }

    #[test]
    fn a_gap_or_an_acknowledgement_of_what_was_never_sent_is_refused() {
        assert!(Channel::default().receive(Packet { number: Some(1), ..Packet::default() }).is_err());
        assert!(Channel::default().receive(Packet { received: Some(1), ..Packet::default() }).is_err());
    }
}
