//! What a link makes of the frames that arrive on it.
#![cfg(test)]

use proto::frame;
use stokehold_transport::FromAccounts;
use stokehold_transport::link::Receiver;

async fn first_message_after(before: &[u8]) -> std::io::Result<FromAccounts> {
    let mut bytes = before.to_vec();
    frame::encode(&FromAccounts::Saved(7), &mut bytes).unwrap();
    Receiver::new(bytes.as_slice()).next().await
}

#[tokio::test]
async fn a_heartbeat_and_a_kind_of_a_later_release_are_passed_over() {
    let heartbeat = [0, 0, 0, 0];
    // The number 1, under tag 15.
    let unknown = [0, 0, 0, 2, 15 << 3, 1];
    assert_eq!(first_message_after(&[&heartbeat[..], &unknown].concat()).await.unwrap(), FromAccounts::Saved(7));
}

#[tokio::test]
async fn a_malformed_frame_ends_the_link() {
    let error = first_message_after(&[0, 0, 0, 2, 0xff, 0xff]).await.unwrap_err();
    assert_eq!(error.kind(), std::io::ErrorKind::InvalidData);
}
