//! The server's side of the protocol against mysql_common's client side.

use std::sync::Arc;

use bytes::BytesMut;
use coppice_types::{SqlType, Value, convert};
use coppice_wire::*;
use mysql_common::auth::plugins::caching_sha2_password::scramble_sha256;
use mysql_common::auth::plugins::mysql_native_password::scramble_native;
use mysql_common::io::ParseBuf;
use mysql_common::packets::{AuthPlugin, ComStmtExecuteRequestBuilder, HandshakePacket, HandshakeResponse};
use mysql_common::proto::codec::PacketCodec;
use mysql_common::proto::{Binary, MySerialize, Text};
use mysql_common::row::RowDeserializer;
use mysql_common::value::{ServerSide, Value as Theirs};
use rand::prelude::*;

const FRAME_BYTES: usize = 0xff_ffff;
const BASIC: Capabilities = Capabilities::CLIENT_PROTOCOL_41.union(Capabilities::CLIENT_SECURE_CONNECTION);

fn serialized(packet: &impl MySerialize) -> Vec<u8> {
    let mut bytes = Vec::new();
    packet.serialize(&mut bytes);
    bytes
}

fn login_packet(capabilities: Capabilities, proof: &[u8]) -> Vec<u8> {
    let (user, database, method) = (Some(&b"ann"[..]), Some(&b"shop"[..]), Some(AuthPlugin::CachingSha2Password));
    serialized(&HandshakeResponse::new(Some(proof), (8, 0, 0), user, database, method, capabilities, None, 1 << 24))
}

fn connected(compresses: bool) -> (Channel, PacketCodec) {
    let (mut server, mut client) = (Channel::default(), PacketCodec::default());
    client.max_allowed_packet = usize::MAX;
    if compresses {
        server.read_hello(&login_packet(BASIC | Capabilities::CLIENT_COMPRESS, b"")).unwrap();
        server.start_compression();
        client.compress(flate2::Compression::fast());
    }
    (server, client)
}

fn sent_packets(server: &mut Channel, client: &mut PacketCodec) -> Vec<Vec<u8>> {
    let mut bytes = BytesMut::from(server.bytes_to_send());
    server.mark_sent();
    let next = || {
        let mut packet = Vec::new();
        client.decode(&mut bytes, &mut packet).unwrap().then_some(packet)
    };
    std::iter::from_fn(next).collect()
}

#[test]
fn packets_of_any_length_arrive_in_any_pieces() {
    let mut random = StdRng::seed_from_u64(1);
    for (compresses, lengths) in [(false, &[0, 300, FRAME_BYTES, FRAME_BYTES + 1][..]), (true, &[1, 49, 100_000])] {
        let (mut server, mut client) = connected(compresses);
        for length in lengths {
            let (text, mut bytes, mut received) = ("x".repeat(*length), BytesMut::new(), Vec::new());
            client.reset_seq_id();
            client.encode(&mut text.as_bytes(), &mut bytes).unwrap();
            server.expect_command();
            while !server.receive(&mut received, usize::MAX).unwrap() {
                let piece = bytes.split_to(random.random_range(1..=bytes.len()));
                server.receiving_buffer().extend_from_slice(&piece);
            }
            assert!(bytes.is_empty() && received == text.as_bytes(), "{length} bytes in");
            server.send_text(&text);
            assert!(sent_packets(&mut server, &mut client) == [text.as_bytes()], "{length} bytes out");
        }
    }
}

#[test]
fn bad_frames_are_refused_before_their_bytes_arrive() {
    let cases: [(bool, &[u8], _); 3] = [
        (false, &[101, 0, 0, 0], ProtocolError::TooLarge),
        (false, &[1, 0, 0, 7, 0x0e], ProtocolError::OutOfOrder),
        (true, &[2, 0, 0, 0, 9, 0, 0, 1, 2], ProtocolError::BadCompression),
    ];
    for (compresses, bytes, error) in cases {
        let (mut server, _) = connected(compresses);
        server.receiving_buffer().extend_from_slice(bytes);
        assert_eq!(server.receive(&mut Vec::new(), 100), Err(error));
    }
}

#[test]
fn both_methods_accept_the_password_and_no_other() {
    let ((mut server, mut client), nonce) = (connected(false), Nonce::random());
    server.send_greeting(&Greeting { version: "8.0.0", connection_id: 7, nonce });
    let packets = sent_packets(&mut server, &mut client);
    let greeting: HandshakePacket = ParseBuf(&packets[0]).parse(()).unwrap();
    assert_eq!(greeting.connection_id(), 7);
    let challenge: [u8; 20] = greeting.nonce().try_into().unwrap();
    let hashes = PasswordHashes::of(b"secret");
    for password in [&b"secret"[..], b"Secret"] {
        let proof = scramble_sha256(&challenge, password).unwrap();
        let Ok(Hello::Login(login)) = server.read_hello(&login_packet(BASIC, &proof)) else { panic!("no login") };
        assert_eq!((login.user.as_str(), login.database.as_deref()), ("ann", Some("shop")));
        assert_eq!(hashes.accept(login.method.unwrap(), &nonce, &login.proof), password == b"secret");
        let proof = scramble_native(&challenge, password).unwrap();
        assert_eq!(hashes.accept(AuthMethod::Native, &nonce, &proof), password == b"secret");
    }
    assert!(!hashes.accept(AuthMethod::CachingSha2, &nonce, b""));
}

#[test]
fn rows_read_back_in_both_formats() {
    let long = "é".repeat(200);
    let cases = [
        (SqlType::Boolean, "-1", Theirs::Int(-1)),
        (SqlType::BIGINT_UNSIGNED, "18446744073709551615", Theirs::UInt(u64::MAX)),
        (SqlType::Year, "2024", Theirs::Int(2024)),
        (SqlType::Float, "1.5", Theirs::Float(1.5)),
        (SqlType::Decimal { precision: 5, scale: 2 }, "-0.50", "-0.50".into()),
        (SqlType::Date, "2024-02-29", Theirs::Date(2024, 2, 29, 0, 0, 0, 0)),
        (SqlType::DateTime(3), "1969-12-31 23:59:59.500", Theirs::Date(1969, 12, 31, 23, 59, 59, 500_000)),
        (SqlType::Time(0), "-26:00:01", Theirs::Time(true, 1, 2, 0, 1, 0)),
        (SqlType::LONGTEXT, &long, long.as_str().into()),
    ];
    let types: Vec<_> = cases.iter().map(|case| case.0.clone()).chain([SqlType::INT]).collect();
    let row: Vec<_> =
        cases.iter().map(|(ty, text, _)| convert((*text).into(), ty).unwrap()).chain([Value::Null]).collect();
    let (mut server, mut client) = connected(false);
    server.send_columns(types.iter().map(|ty| Column::computed("c", ty)), Status::empty());
    server.send_row(RowFormat::Text, types.iter(), &row);
    server.send_row(RowFormat::Binary, types.iter(), &row);
    let packets = sent_packets(&mut server, &mut client);
    let [_, definitions @ .., _, text, binary] = &packets[..] else { panic!("too few packets") };
    let columns: Arc<[_]> = definitions.iter().map(|packet| ParseBuf(packet).parse(()).unwrap()).collect();
    let text: RowDeserializer<(), Text> = ParseBuf(text).parse(columns.clone()).unwrap();
    let binary: RowDeserializer<ServerSide, Binary> = ParseBuf(binary).parse(columns).unwrap();
    assert_eq!(
        text.into_inner().unwrap(),
        cases.iter().map(|case| case.1.into()).chain([Theirs::NULL]).collect::<Vec<_>>()
    );
    assert_eq!(
        binary.into_inner().unwrap(),
        cases.into_iter().map(|case| case.2).chain([Theirs::NULL]).collect::<Vec<_>>()
    );
}

fn execute_packet() -> Vec<u8> {
    let (date, time) = (Theirs::Date(2024, 2, 29, 1, 2, 3, 4), Theirs::Time(true, 1, 2, 0, 1, 0));
    let values = [Theirs::Int(-2), Theirs::NULL, Theirs::UInt(u64::MAX), 0.5.into(), "é".into(), date, time];
    serialized(&ComStmtExecuteRequestBuilder::new(9).build(&values).0)
}

#[test]
fn parameters_keep_their_values() {
    let (packet, mut values) = (execute_packet(), Vec::new());
    let Ok(Command::Execute { statement: 9, parameters }) = Command::read(&packet, BASIC) else { panic!("not read") };
    Parameters::new(7).read(parameters, &mut values).unwrap();
    let expected = ["-2", "NULL", "18446744073709551615", "0.5", "é", "2024-02-29 01:02:03.000004", "-26:00:01"];
    assert_eq!(values.iter().map(Value::to_string).collect::<Vec<_>>(), expected);
    for length in 0..parameters.len() {
        assert_eq!(Parameters::new(7).read(&parameters[..length], &mut values), Err(ProtocolError::Malformed));
    }
}

#[test]
fn damaged_packets_are_errors_or_other_values() {
    let (mut random, mut refusal_count) = (StdRng::seed_from_u64(2), 0);
    for mut packet in [execute_packet(), login_packet(BASIC, b"proof")].into_iter().cycle().take(20_000) {
        (0..3).for_each(|_| *packet.choose_mut(&mut random).unwrap() = random.random());
        refusal_count += usize::from(Channel::default().read_hello(&packet).is_err());
        let mut values = Vec::new();
        if let Ok(Command::Execute { parameters, .. }) = Command::read(&packet, BASIC) {
            assert!(Parameters::new(7).read(parameters, &mut values).is_err() || values.len() == 7);
        }
    }
    assert!((1..20_000).contains(&refusal_count));
}
